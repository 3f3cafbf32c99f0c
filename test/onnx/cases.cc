// Runs the cases that node_cases.py or torch_cases.py wrote. A case must pass every check, or be
// refused with UnsupportedModelError. Usage: cases FOLDER LEAST [PREFIX], where at least LEAST of
// the cases whose names start with PREFIX must pass. The last line is "passed N of M, skipped N".
#include <atomic>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>

#include "lamina/io/io.h"
#include "lamina/io/onnx.h"
#include "lamina/lamina.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using internal::fail;
using internal::text;
using List = std::vector<Tensor>;
// What is counted about a case, besides whether it passes.
using Notes = std::set<std::string>;

constexpr DType kExact = DType::kFloat64;

// One call of a model, with what it must give.
struct Call {
  explicit Call(const fs::path& path) : tensors(io::load_safetensors(path)) {
    const auto metadata = io::safetensors_metadata(path);
    rtol = std::stod(metadata.at("rtol"));
    atol = std::stod(metadata.at("atol"));
    while (tensors.contains(text("input.", inputs.size())))
      inputs.push_back(tensors.at(text("input.", inputs.size())));
    while (tensors.contains(text("output.", outputs.size())))
      outputs.push_back(tensors.at(text("output.", outputs.size())));
  }

  // The test of ONNX's own runner, which allows bfloat16 two units in the last place.
  void expect(const std::string& what, const Tensor& actual, const Tensor& expected) const {
    if (actual.type() != expected.type())
      fail(what, " is ", actual.type(), ", not ", expected.type());
    const double relative = expected.dtype() == DType::kBFloat16 ? std::max(rtol, 0x1p-6) : rtol;
    const Tensor agrees =
        expected.is_floating_point()
            ? isclose(actual.to(kExact), expected.to(kExact), relative, atol, true)
            : actual == expected;
    if (all(agrees).item<bool>()) return;
    const auto at = nonzero(~agrees.flatten())[0].item<int64_t>();
    fail(what, " has ", actual.flatten()[at].item(), " at ", at, ", not ",
         expected.flatten()[at].item());
  }

  void expect_outputs(const char* how, const List& actual) const {
    if (actual.size() != outputs.size()) fail(how, ": there are ", actual.size(), " outputs");
    for (size_t i = 0; i < actual.size(); ++i)
      expect(text(how, ": output ", i), actual[i], outputs[i]);
  }

  std::map<std::string, Tensor> tensors;
  List inputs;
  List outputs;
  double rtol;
  double atol;
};

// Irregular values in [-1, 1].
Tensor wave(const Shape& shape, double seed) {
  return sin(square(arange(internal::product(shape), kExact) + seed) * 0.7311 + seed)
      .reshape(shape);
}

List replacing(List inputs, const std::vector<size_t>& places, const List& values) {
  for (size_t i = 0; i < places.size(); ++i) inputs[places[i]] = values[i];
  return inputs;
}

// The floating-point inputs, less those that set a size, which cannot differ within a batch.
std::vector<size_t> data_inputs(const io::OnnxModel& model, const Call& call, Notes& notes) {
  std::vector<size_t> places;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i].is_floating_point()) continue;
    try {
      vmap([&](const Tensor& x) { return model(replacing(call.inputs, {i}, {x})); })(
          call.inputs[i].unsqueeze(0));
      places.push_back(i);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find("inside vmap, where") == std::string_view::npos)
        throw;
      notes.insert("have a floating-point input that is read on the host, and is held fixed");
    }
  }
  return places;
}

// The second example is the case. The first has its inputs halved, and must match a plain call.
void check_batched(const io::OnnxModel& model, const Call& call,
                   const std::vector<size_t>& places) {
  List halves;
  List batches;
  for (const size_t i : places) {
    halves.push_back(call.inputs[i] / 2);
    batches.push_back(stack({halves.back(), call.inputs[i]}));
  }
  const List batched =
      vmap([&](const List& xs) { return model(replacing(call.inputs, places, xs)); })(batches);
  const List plain = model(replacing(call.inputs, places, halves));
  for (size_t i = 0; i < batched.size(); ++i) {
    call.expect(text("vmap: output ", i), batched[i][1], call.outputs[i]);
    call.expect(text("vmap: another example's output ", i), batched[i][0], plain[i]);
  }
}

// In float64, along two directions for each input, and of two weighted sums of each output's finite
// elements. The point is moved a little, since the cases put many inputs on kinks.
void check_derivatives(const fs::path& path, const Call& call, std::vector<size_t> places,
                       Notes& notes) {
  const io::OnnxModel model = io::load_onnx(path, {.dtype = kExact});
  List inputs = call.inputs;
  for (Tensor& x : inputs) {
    if (x.is_floating_point() && element_size(x.dtype()) > 1) x = x.to(kExact);
  }
  std::erase_if(places, [&](size_t i) { return inputs[i].dtype() != kExact; });
  const auto moved = [&](const Tensor& t) {
    List xs;
    for (const size_t i : places) {
      const Tensor& x = inputs[i];
      const Tensor unit = where(isfinite(x), where(x == 0, 1, abs(x)), 0);
      const auto seed = static_cast<double>(2 * i);
      xs.push_back(
          x + unit * (t[i][0] * wave(x.shape(), seed + 1) + t[i][1] * wave(x.shape(), seed + 2)));
    }
    List outputs = model(replacing(inputs, places, xs));
    std::erase_if(outputs, [](const Tensor& y) { return y.dtype() != kExact; });
    return outputs;
  };
  const Tensor start = full({inputs.size(), 2}, 3e-3, kExact);
  const List centre = moved(start);
  const List unmoved = moved(zeros_like(start));
  if (places.empty() || centre.empty()) return;
  gradcheck(
      [&](const Tensor& t) {
        List sums;
        const List ys = moved(t);
        for (size_t i = 0; i < ys.size(); ++i) {
          const Tensor finite = isfinite(centre[i]) & isfinite(unmoved[i]);
          const Tensor y = where(finite, ys[i], 0) / where(finite, 1 + abs(centre[i]), 1);
          for (const double seed : {0.5, 1.5}) sums.push_back(sum(y * wave(y.shape(), seed)));
        }
        return stack(sums);
      },
      start, {.eps = 1e-7});
  notes.insert("pass gradcheck");
}

// Against PyTorch's derivatives of the output's sum of squares by the first input.
void check_given_derivatives(const io::OnnxModel& model, const Call& call) {
  const auto both = [&](const List& inputs, const Tensor& direction) {
    const auto loss = [&](const Tensor& x) {
      return sum(square(model(replacing(inputs, {0}, {x}))[0]));
    };
    return jvp(grad(loss), inputs[0], direction);
  };
  const Tensor& direction = call.tensors.at("direction");
  for (const auto& [gradient, product] :
       {both(call.inputs, direction), compile(both, {.fullgraph = true})(call.inputs, direction)}) {
    call.expect("the gradient", gradient, call.tensors.at("gradient"));
    call.expect("the Hessian-vector product", product, call.tensors.at("hessian_product"));
  }
}

Notes check_case(const fs::path& folder) {
  const io::OnnxModel model = io::load_onnx(folder / "model.onnx");
  const auto compiled = compile(model, {.dynamic = Dynamic::kAlways});
  Notes notes;
  int number = 0;
  for (fs::path path; fs::exists(path = folder / text(number, ".safetensors")); ++number) {
    const Call call(path);
    call.expect_outputs("eager", model(call.inputs));
    call.expect_outputs("compiled", compiled(call.inputs));
    if (call.tensors.contains("gradient")) {
      check_given_derivatives(model, call);
      notes.insert("match PyTorch's gradients and Hessian-vector products");
    }
    const std::vector<size_t> places = data_inputs(model, call, notes);
    if (places.empty()) continue;
    check_batched(model, call, places);
    notes.insert("pass under vmap");
    check_derivatives(folder / "model.onnx", call, places, notes);
  }
  if (number == 0) fail("it loads, though no tensor can hold its inputs or outputs");
  const CompileStats stats = compiled.stats();
  if (stats.fallbacks > 0) {
    notes.insert("run eagerly under compile, since they read a value on the host");
  } else {
    notes.insert(stats.compilations == 1 ? "compile to one graph"
                                         : "compile to a graph for each size");
  }
  return notes;
}

int run(const fs::path& root, int least, std::string_view prefix) {
  std::vector<fs::path> folders;
  for (const fs::path& folder : fs::directory_iterator(root)) {
    if (folder.filename().native().starts_with(prefix)) folders.push_back(folder);
  }
  std::sort(folders.begin(), folders.end());
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::map<std::string, int> counts;
  int passed = 0;
  int refused = 0;
  const auto work = [&] {
    for (size_t i = next++; i < folders.size(); i = next++) {
      try {
        const Notes notes = check_case(folders[i]);
        const std::lock_guard lock(mutex);
        ++passed;
        for (const std::string& note : notes) ++counts[note];
      } catch (const io::UnsupportedModelError&) {
        const std::lock_guard lock(mutex);
        ++refused;
      } catch (const Error& error) {
        const std::lock_guard lock(mutex);
        std::cout << "FAILED " << folders[i].filename().native() << ": " << error.what()
                  << std::endl;
      }
    }
  };
  std::vector<std::jthread> others;
  for (int i = 1; i < get_num_threads(); ++i) others.emplace_back(work);
  work();
  others.clear();
  for (const auto& [note, count] : counts) std::cout << count << ' ' << note << '\n';
  if (passed < least) std::cout << "FAILED: at least " << least << " must pass\n";
  std::cout << "passed " << passed << " of " << std::ssize(folders) - refused << ", skipped "
            << refused << '\n';
  return passed >= least && passed + refused == std::ssize(folders) ? 0 : 1;
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc == 3 || argc == 4)
    return lamina::run(argv[1], std::stoi(argv[2]), argc == 4 ? argv[3] : "");
  std::cerr << "Usage: cases FOLDER LEAST [PREFIX]\n";
  return 2;
}
