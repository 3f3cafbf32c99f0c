#include "lamina/examples/resnet/model.h"

#include "lamina/examples/common/hub.h"
#include "lamina/examples/common/settings.h"
#include "lamina/io/io.h"

namespace examples {
using namespace lamina;

namespace {

constexpr int64_t kExpansion = 4;

nn::Conv2d convolution(int64_t inputs, int64_t outputs, int64_t side, int64_t stride = 1) {
  return {inputs, outputs, side, {.stride = stride, .padding = side / 2, .bias = false}};
}

ResNetConfig read_config(const nlohmann::json& file) {
  const std::string name = setting<std::string>(file, "architecture");
  const int64_t classes = count_setting(file, "num_classes");
  if (classes == 0) throw std::runtime_error("num_classes is 0, so the model has no classifier");
  if (name == "resnet18") return {{2, 2, 2, 2}, false, classes};
  if (name == "resnet34") return {{3, 4, 6, 3}, false, classes};
  if (name == "resnet50") return {{3, 4, 6, 3}, true, classes};
  throw std::runtime_error("the architecture is \"" + name +
                           "\", and this program runs resnet18, resnet34 and resnet50");
}

}  // namespace

Residual::Residual(int64_t inputs, int64_t width, int64_t stride, bool bottleneck)
    : conv1(bottleneck ? convolution(inputs, width, 1) : convolution(inputs, width, 3, stride)),
      conv2(convolution(width, width, 3, bottleneck ? stride : 1)),
      bn1(width),
      bn2(width) {
  const int64_t outputs = bottleneck ? kExpansion * width : width;
  if (bottleneck) {
    conv3 = convolution(width, outputs, 1);
    bn3 = nn::BatchNorm2d(outputs);
  }
  if (stride != 1 || inputs != outputs) {
    downsample = {convolution(inputs, outputs, 1, stride), nn::BatchNorm2d(outputs)};
  }
}

Tensor Residual::operator()(const Tensor& x) const {
  Tensor y = bn2(conv2(relu(bn1(conv1(x)))));
  if (conv3.weight.defined()) y = bn3(conv3(relu(y)));
  return relu(y + downsample(x));
}

ResNet::ResNet(const ResNetConfig& config)
    : conv1(convolution(3, config.width, 7, 2)), bn1(config.width) {
  int64_t channels = config.width;
  for (int stage = 0; std::vector<Residual> * layer : {&layer1, &layer2, &layer3, &layer4}) {
    const int64_t width = config.width << stage;
    for (int64_t i = 0; i < config.blocks[stage]; ++i) {
      layer->emplace_back(channels, width, stage > 0 && i == 0 ? 2 : 1, config.bottleneck);
      channels = config.bottleneck ? kExpansion * width : width;
    }
    ++stage;
  }
  fc = {channels, config.classes};
}

Tensor ResNet::operator()(const Tensor& images) const {
  Tensor x = max_pool2d(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
  for (const std::vector<Residual>* layer : {&layer1, &layer2, &layer3, &layer4}) {
    for (const Residual& block : *layer) x = block(x);
  }
  return fc(mean(x, {2, 3}));
}

ResNet load_resnet(const std::filesystem::path& folder) {
  ResNetConfig config = read_json(folder / "config.json", read_config);
  const std::filesystem::path weights = weights_in(folder);
  nn::StateDict state = io::load_safetensors(weights);
  for (auto& [name, value] : state) {
    if (!value.defined()) continue;  // load_state_dict names it.
    if (value.is_floating_point()) value = value.to(DType::kFloat32);
    if (name == "bn1.weight" && value.numel() > 0) config.width = value.numel();
  }
  ResNet model = [&] {
    const FakeMode no_memory;
    return ResNet(config);
  }();
  try {
    nn::load_state_dict(model, state, {.assign = true});
  } catch (const Error& error) {
    throw std::runtime_error(weights.string() + " does not fit config.json: " + error.what());
  }
  return nn::eval(std::move(model));
}

}  // namespace examples
