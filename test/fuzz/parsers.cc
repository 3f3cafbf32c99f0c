#include "lamina/test/fuzz/parsers.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iterator>

#include "lamina/io/io.h"
#include "lamina/io/onnx.h"
#include "lamina/lamina.h"
#include "lamina/test/onnx/writer.h"

namespace lamina::fuzz {
namespace {

using Path = std::filesystem::path;
using Seeds = std::vector<std::string>;
using NamedTensors = std::map<std::string, Tensor>;

// It has this process's own files, and goes when that ends.
const Path& folder() {
  static const struct Folder {
    Folder() { std::filesystem::create_directories(path); }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    Path path = std::filesystem::temp_directory_path() / ("lamina_fuzz" + std::to_string(getpid()));
  } own;
  return own.path;
}

std::string saved_by(const std::function<void(const Path&)>& save) {
  save(folder() / "seed");
  std::ifstream file(folder() / "seed", std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// The path of a file in memory, which holds these bytes until the next call.
Path file_of(std::string_view bytes) {
  static const int descriptor = memfd_create("input", MFD_CLOEXEC);
  if (ftruncate(descriptor, 0) != 0 ||
      pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    throw std::runtime_error("cannot write the input to a file");
  }
  return "/proc/self/fd/" + std::to_string(descriptor);
}

NamedTensors samples() {
  return {{"a.weight", arange(6, DType::kFloat32).view({2, 3})},
          {"flag", tensor(true)},
          {"none", zeros({0, 2}, DType::kInt64)},
          {"small", ones({40}, DType::kFloat16)}};
}

void touch(const NamedTensors& tensors) {
  for (const auto& [name, x] : tensors) {
    if (x.defined()) x.to_vector<double>();
  }
}

// A safetensors header whose length is given in front could never grow. So an input may also be the
// header, a zero byte and the data.
Path with_length(std::string_view input) {
  std::string bytes(input);
  if (const uint64_t length = input.find('\0'); input.starts_with("{\"") && length < input.size()) {
    bytes.erase(length, 1).insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  }
  return file_of(bytes);
}

void use_npz(std::string_view input) {
  const Path file = file_of(input);
  io::list_npz(file);
  touch(io::load_npz(file, {.max_bytes = 1 << 24}));
}

void use_safetensors(std::string_view input) {
  const Path file = with_length(input);
  for (const bool map : {false, true}) touch(io::load_safetensors(file, {.map = map}));
}

// The input is the index of two shards that stay as they are.
void use_index(std::string_view input) {
  static const Path index = [] {
    io::save_safetensors(folder() / "one", {{"a", ones({2})}, {"b", tensor(true)}});
    io::save_safetensors(folder() / "two", {{"c", zeros({3, 0})}});
    std::filesystem::create_symlink(file_of(""), folder() / "index.json");
    return folder() / "index.json";
  }();
  file_of(input);
  io::safetensors_metadata(index);
  touch(io::load_safetensors(index));
}

std::string without_length(const std::string& file) {
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return file.substr(sizeof length).insert(length, 1, '\0');
}

// A valid graph may take any time and memory, so only small ones with no loops are run.
bool is_cheap(const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    for (const SymInt size : graph.type({id}).shape) {
      if (size.is_symbolic() || size > 16 || graph.type({id}).shape.size() > 4) return false;
    }
  }
  return std::none_of(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    return node.op() == "scan" || node.op() == "while_loop" || node.op() == "cond" ||
           node.op() == "checkpoint";
  });
}

void use_graph(std::string_view input) {
  const io::LoadedGraph loaded = io::load_graph(with_length(input));
  const Graph& graph = loaded.graph();
  io::to_dot(graph);
  if (!is_cheap(graph)) return;
  std::vector<Tensor> inputs;
  for (const Value x : graph.inputs())
    inputs.push_back(ones(graph.type(x).shape, graph.type(x).dtype));
  for (const Tensor& y : loaded(inputs)) y.to_vector<double>();
}

Seeds graph_seeds() {
  const Tensor weight = eye(3) + 0.25;
  const std::function<Tensor(const Tensor&)> functions[] = {
      [&](const Tensor& x) { return sum(tanh(matmul(x, weight)).t().slice(0, 1) * 2, 0); },
      [](const Tensor& x) {
        return cat({x.flip(0), cumsum(x, 1)}).gather(0, argsort(x)) + rand({3});
      },
      [](const Tensor& x) {
        const Tensor y = x.to(DType::kFloat64);
        y.diagonal() += 1;
        return solve(y, where(y > 1, y, 0.5)).index_add(0, argmax(x, 0), y);
      },
      [](const Tensor& x) {
        return conv2d(x.view({1, 1, -1, 3}), ones({2, 1, 2, 2}));
      },
      [](const Tensor& x) {
        const auto step = [](const Tensor& total, const Tensor& row) {
          return std::pair(cond(
                               sum(row) > 0, [&] { return total + row; }, [&] { return -total; }),
                           row);
        };
        return std::get<0>(scan(step, x[0], x));
      },
  };
  Seeds seeds;
  for (const auto& f : functions) {
    for (const TraceMode mode : {TraceMode::kFake, TraceMode::kSymbolic}) {
      const auto traced = make_fx(f, {.mode = mode})(ones({3, 3}));
      seeds.push_back(
          without_length(saved_by([&](const Path& path) { io::save_graph(path, traced); })));
    }
  }
  return seeds;
}

// A model is traced with no memory, and run if that shows it to be cheap. Some ops repeat on the
// host as often as a number in the file says, so a model with those is only loaded.
void use_onnx(std::string_view input) {
  const io::OnnxModel model = io::load_onnx(file_of(input));
  touch(model.weights());
  for (const char* op : {"Loop", "SplitToSequence", "Unique"}) {
    if (model.summary().ops.contains(op)) return;
  }
  for (const io::OnnxPort& port : model.summary().inputs) {
    const auto is_large = [](const io::OnnxDim& dim) { return dim.size > 16; };
    if (!port.dims || port.dims->size() > 4 || std::ranges::any_of(*port.dims, is_large)) return;
  }
  const std::vector<Tensor> inputs = model.example_inputs();
  if (!is_cheap(make_fx(model, {.mode = TraceMode::kFake})(inputs).graph())) return;
  for (const Tensor& y : model(inputs)) y.to_vector<double>();
}

// The equation, and then for each operand a bar and a digit for each size.
void use_einsum(std::string_view input) {
  const size_t end = std::min(input.find('|'), input.size());
  std::vector<Shape> shapes;
  int64_t work = 1;
  for (const char c : input.substr(end)) {
    c == '|' ? void(shapes.emplace_back()) : shapes.back().push_back(c & 3);
    if ((work *= c == '|' ? 1 : std::max(c & 3, 1)) > 100000) return;
  }
  std::vector<Tensor> operands;
  operands.reserve(shapes.size());
  for (const Shape& shape : shapes) operands.push_back(ones(shape));
  einsum(input.substr(0, end), operands).to_vector<double>();
}

}  // namespace

const std::map<std::string, Parser>& parsers() {
  static const std::map<std::string, Parser> all = {
      {"npy",
       {[](std::string_view input) { io::load_npy(file_of(input)).to_vector<double>(); },
        [] {
          Seeds seeds;
          for (const auto& entry : samples())
            seeds.push_back(saved_by([&](const Path& path) { io::save_npy(path, entry.second); }));
          return seeds;
        }}},
      {"npz",
       {use_npz,
        []() -> Seeds {
          return {saved_by([](const Path& path) { io::save_npz(path, samples()); }),
                  saved_by([](const Path& path) { io::save_npz(path, samples(), {true}); })};
        }}},
      {"safetensors",
       {use_safetensors,
        []() -> Seeds {
          const std::string file = saved_by([](const Path& path) {
            io::save_safetensors(path, samples(), {{"format", "pt"}});
          });
          return {file, without_length(file)};
        }}},
      {"index",
       {use_index,
        []() -> Seeds {
          return {
              R"({"metadata":{"total_size":9},"weight_map":{"a":"one","b":"./one","c":"two"}})"};
        }}},
      {"graph", {use_graph, graph_seeds}},
      {"onnx",
       {use_onnx,
        []() -> Seeds {
          return {test::onnx::policy_model(), test::onnx::attention_model(),
                  test::onnx::control_model(), test::onnx::image_model()};
        }}},
      {"einsum",
       {use_einsum,
        []() -> Seeds {
          return {"bij,bjk->bik|223|231", "...ii|233", "i, ...j, Ai -> A...|2|13|32"};
        }}},
  };
  return all;
}

}  // namespace lamina::fuzz
