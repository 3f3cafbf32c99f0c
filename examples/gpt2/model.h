// GPT-2, with the parameter names of Hugging Face's transformers.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lamina/nn/nn.h"

namespace examples {

struct Gpt2Config {
  int64_t vocabulary;
  int64_t positions;
  int64_t width;
  int64_t hidden;
  int64_t heads;
  int64_t layers;
  double eps = 1e-5;
  // Whether GELU is the approximation by tanh.
  bool tanh_gelu = true;
  std::optional<int64_t> end_token;
};

// The keys and values of the tokens so far: the first `length` positions of each tensor.
struct Cache {
  explicit Cache(const Gpt2Config& config);

  // For each layer, [heads, positions, width / heads].
  std::vector<lamina::Tensor> keys;
  std::vector<lamina::Tensor> values;
  lamina::SymInt length = 0;
};
LAMINA_TREE(Cache, keys, values, length);

struct Attention {
  lamina::nn::Linear c_attn;
  lamina::nn::Linear c_proj;
};
LAMINA_TREE(Attention, c_attn, c_proj);

struct Mlp {
  lamina::nn::Linear c_fc;
  lamina::nn::Linear c_proj;
};
LAMINA_TREE(Mlp, c_fc, c_proj);

struct Block {
  lamina::nn::LayerNorm ln_1;
  Attention attn;
  lamina::nn::LayerNorm ln_2;
  Mlp mlp;
};
LAMINA_TREE(Block, ln_1, attn, ln_2, mlp);

struct Gpt2 {
  explicit Gpt2(const Gpt2Config& config);

  // Adds the vector `tokens` to the cache, and gives the logits of the token that follows them.
  lamina::Tensor operator()(const lamina::Tensor& tokens, Cache& cache) const;

  Gpt2Config config;
  lamina::nn::Embedding wte;
  lamina::nn::Embedding wpe;
  std::vector<Block> h;
  lamina::nn::LayerNorm ln_f;
};
LAMINA_TREE(Gpt2, wte, wpe, h, ln_f);

// Reads config.json, and model.safetensors or its shards. The weights become float32.
Gpt2 load_gpt2(const std::filesystem::path& folder);

}  // namespace examples
