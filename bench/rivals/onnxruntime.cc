// Compares loaded models with ONNX Runtime's C++ API, in value and in time.
// Usage: onnxruntime FOLDER THREADS, where onnx_models.py has filled the folder.
#if __has_include(<onnxruntime_cxx_api.h>)
#include <onnxruntime_cxx_api.h>

#include <chrono>
#include <cstdio>

#include "lamina/io/onnx.h"
#include "lamina/lamina.h"

using namespace lamina;

namespace {

// A session that reads the inputs in place, and writes its first output to `output`.
class Rival {
 public:
  Rival(const std::string& path, const io::OnnxSummary& summary, const std::vector<Tensor>& inputs,
        const Tensor& output)
      : session_(environment_, path.c_str(), options()),
        output_(borrowed(output)),
        output_name_(summary.outputs[0].name.c_str()) {
    for (const io::OnnxPort& port : summary.inputs) names_.push_back(port.name.c_str());
    for (const Tensor& x : inputs) inputs_.push_back(borrowed(x));
  }

  void operator()() {
    session_.Run(run_, names_.data(), inputs_.data(), inputs_.size(), &output_name_, &output_, 1);
  }

 private:
  static Ort::SessionOptions options() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(get_num_threads());
    // Otherwise its idle threads would take a core during Lamina's turn.
    options.AddConfigEntry("session.force_spinning_stop", "1");
    return options;
  }

  static Ort::Value borrowed(const Tensor& x) {
    const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    const Dims shape = x.shape();
    const size_t count = x.numel();
    if (x.is_floating_point())
      return Ort::Value::CreateTensor(memory, x.data_ptr<float>(), count, shape.data(),
                                      shape.size());
    return Ort::Value::CreateTensor(memory, x.data_ptr<int64_t>(), count, shape.data(),
                                    shape.size());
  }

  Ort::Env environment_;
  Ort::Session session_;
  Ort::RunOptions run_;
  std::vector<const char*> names_;
  std::vector<Ort::Value> inputs_;
  Ort::Value output_;
  const char* output_name_;
};

// The mean over 50 ms, in microseconds.
double time_of(const std::function<void()>& call, int batch) {
  const auto start = std::chrono::steady_clock::now();
  for (int calls = batch;; calls += batch) {
    for (int i = 0; i < batch; ++i) call();
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    if (taken.count() > 5e4) return taken.count() / calls;
  }
}

// The two take turns, since a shared machine can be slow for seconds on end. False if they differ.
bool compare(const char* label, const std::string& path, const std::vector<Tensor>& inputs,
             bool with_jacobian = false) {
  const io::OnnxModel model = io::load_onnx(path);
  const auto compiled = compile(
      [&](const std::vector<Tensor>& xs) {
        if (!with_jacobian) return std::tuple(model(xs)[0], Tensor());
        const auto f = [&](const Tensor& x) { return model(x)[0]; };
        return std::tuple(f(xs[0]), jacrev(f)(xs[0]));
      },
      {.fullgraph = true, .captures = Captures::kConstant});
  const Tensor ours = std::get<0>(compiled(inputs));
  const Tensor theirs = zeros_like(ours);
  Rival rival(path, model.summary(), inputs, theirs);
  std::vector<double> times[2];
  for (int round = 0; round < 21; ++round) {
    times[0].push_back(time_of([&] { compiled(inputs); }, with_jacobian ? 100 : 1));
    times[1].push_back(time_of([&] { rival(); }, with_jacobian ? 100 : 1));
  }
  for (std::vector<double>& each : times) std::sort(each.begin(), each.end());
  const auto difference = abs(ours - theirs).max().item<double>();
  std::printf("| %s | %d | %.2f | %.2f | %.1e |\n", label, get_num_threads(), times[0][10],
              times[1][10], difference);
  return difference <= 1e-4;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return std::fputs("Usage: onnxruntime FOLDER THREADS\n", stderr), 2;
  const std::string folder = argv[1];
  set_num_threads(std::stoi(argv[2]));
  const Tensor tokens = randint(1000, 20000, {1, 128});
  const Tensor mask = (arange(128) < 120).to(DType::kInt64).unsqueeze(0);
  bool agree =
      compare("MiniLM, 128 tokens", folder + "/minilm.onnx", {tokens, mask, zeros_like(tokens)});
  agree &= compare("ResNet-18, one image", folder + "/resnet.onnx", {randn({1, 3, 224, 224})});
  agree &= compare("Policy", folder + "/policy.onnx", {randn({12})}, true);
  return agree ? 0 : 1;
}
#endif
