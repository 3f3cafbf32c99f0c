// ResNet, with the parameter names of timm and torchvision.
#pragma once

#include <array>
#include <filesystem>
#include <vector>

#include "lamina/nn/nn.h"

namespace examples {

struct ResNetConfig {
  // In each of the four stages.
  std::array<int64_t, 4> blocks;
  // Whether a block is three convolutions, around a narrow one, and not two.
  bool bottleneck;
  int64_t classes;
  // The channels of the first convolution.
  int64_t width = 64;
};

struct Residual {
  Residual(int64_t inputs, int64_t width, int64_t stride, bool bottleneck);

  lamina::Tensor operator()(const lamina::Tensor& x) const;

  lamina::nn::Conv2d conv1, conv2, conv3;
  lamina::nn::BatchNorm2d bn1, bn2, bn3;
  // Empty where the block keeps the shape.
  lamina::nn::Sequential downsample;
};
LAMINA_TREE(Residual, conv1, bn1, conv2, bn2, conv3, bn3, downsample);

struct ResNet {
  explicit ResNet(const ResNetConfig& config);

  // Images [N, 3, H, W] to logits [N, classes].
  lamina::Tensor operator()(const lamina::Tensor& images) const;

  lamina::nn::Conv2d conv1;
  lamina::nn::BatchNorm2d bn1;
  std::vector<Residual> layer1, layer2, layer3, layer4;
  lamina::nn::Linear fc;
};
LAMINA_TREE(ResNet, conv1, bn1, layer1, layer2, layer3, layer4, fc);

// Reads a timm model's config.json, and model.safetensors or its shards. It is in eval mode, and
// float32.
ResNet load_resnet(const std::filesystem::path& folder);

}  // namespace examples
