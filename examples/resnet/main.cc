// Classifies an image with a pretrained ResNet.
#include <algorithm>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/hub.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/common/settings.h"
#include "lamina/examples/resnet/model.h"
#include "lamina/examples/resnet/preprocess.h"

ABSL_FLAG(std::string, model, "timm/resnet18.a1_in1k", "A folder, or a name on the hub");
ABSL_FLAG(std::string, labels, "", "A model whose config.json names the classes");
ABSL_FLAG(int64_t, top, 5, "How many classes to print");

namespace examples {
namespace {

using namespace lamina;

constexpr char kHelp[] = R"(Usage: resnet [OPTIONS] IMAGE

Prints the likeliest classes of a JPEG or PNG image. A model that is named is downloaded from the
Hugging Face hub the first time: 47 MB for the default.

  --model=NAME    A name on the hub, or a folder with config.json and model.safetensors or its
                  shards, of timm's resnet18, resnet34 or resnet50. The default is
                  timm/resnet18.a1_in1k.
  --labels=NAME   A name or folder whose config.json has the classes' names as "id2label". Those of
                  ImageNet are in microsoft/resnet-50, which is the default for a model from the hub
                  whose name ends in "in1k". Only that file is downloaded.
  --top=N         How many classes to print. The default is 5.
)";

// By the numbers of the classes, as text.
using Labels = std::map<std::string, std::string>;

Labels find_labels(const std::string& model) {
  std::string source = absl::GetFlag(FLAGS_labels);
  if (source.empty()) {
    if (!model.ends_with("in1k") || std::filesystem::exists(model)) return {};
    try {
      source = model_folder("microsoft/resnet-50", {"config.json"});
    } catch (const std::runtime_error& error) {
      std::cerr << "The classes have only numbers: " << error.what() << '\n';
      return {};
    }
  }
  return read_json(
      model_folder(source, {"config.json"}) / "config.json",
      [](const nlohmann::json& config) { return setting<Labels>(config, "id2label"); });
}

void run(const std::optional<std::string>& path) {
  if (!path) throw std::runtime_error("name an image: resnet photo.jpg. See --help.");
  if (absl::GetFlag(FLAGS_top) < 1) throw std::runtime_error("--top must be positive");
  const Image image = read_image(*path);

  const std::string name = absl::GetFlag(FLAGS_model);
  const std::filesystem::path folder = model_folder(name, {"config.json", kWeights});
  const ResNet model = load_resnet(folder);
  const Preprocessor preprocess = load_preprocessor(folder);
  const Labels labels = find_labels(name);

  // One image would not repay compile(model), which a program that sees many should call.
  const Tensor shares = softmax(model(preprocess(image).unsqueeze(0))[0], 0);
  const auto [best, classes] = topk(shares, sym_min(absl::GetFlag(FLAGS_top), shares.numel()));
  for (int64_t i = 0; i < classes.numel(); ++i) {
    const std::string number = std::to_string(classes[i].item<int64_t>());
    if (!labels.empty() && !labels.contains(number)) {
      throw std::runtime_error("the labels have no class " + number + ". See --labels in --help.");
    }
    std::cout << absl::StrFormat("%6.2f%%  %4s%s\n", 100 * best[i].item<double>(), number,
                                 labels.empty() ? "" : "  " + labels.at(number));
  }
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
