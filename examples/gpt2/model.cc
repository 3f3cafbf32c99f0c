#include "lamina/examples/gpt2/model.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "lamina/examples/common/hub.h"
#include "lamina/examples/common/settings.h"
#include "lamina/io/io.h"

namespace examples {
using namespace lamina;

namespace {

// x is [count, width], and its first row is at the position `start`.
Tensor attend(const Attention& layer, const Tensor& x, const Tensor& keys, const Tensor& values,
              SymInt start) {
  const SymInt count = x.size(0);
  const SymInt end = start + count;
  const Tensor parts =
      layer.c_attn(x).reshape({count, 3, keys.size(0), keys.size(2)}).permute({1, 2, 0, 3});
  keys.narrow(1, start, count) = parts[1];
  values.narrow(1, start, count) = parts[2];
  const Tensor sees = (arange(count) + start).unsqueeze(1) >= arange(end);
  const Tensor mixed = scaled_dot_product_attention(parts[0], keys.narrow(1, 0, end),
                                                    values.narrow(1, 0, end), {.attn_mask = sees});
  return layer.c_proj(mixed.transpose(0, 1).reshape(x.shape()));
}

Gpt2Config read_config(const nlohmann::json& file) {
  if (const std::string type = setting<std::string>(file, "model_type"); type != "gpt2") {
    throw std::runtime_error("the model is of the type \"" + type +
                             "\", and this program runs \"gpt2\"");
  }
  for (const auto& [key, usual] : {std::pair("scale_attn_weights", true),
                                   {"scale_attn_by_inverse_layer_idx", false},
                                   {"tie_word_embeddings", true}}) {
    if (setting<bool>(file, key, usual) != usual) {
      throw std::runtime_error(std::string(key) + " must be " + (usual ? "true" : "false") +
                               " for this program");
    }
  }
  const std::string activation = setting<std::string>(file, "activation_function", "gelu_new");
  if (activation != "gelu_new" && activation != "gelu_pytorch_tanh" && activation != "gelu") {
    throw std::runtime_error("activation_function must be gelu_new, gelu_pytorch_tanh or gelu");
  }
  const auto size = [&](const char* key, int64_t otherwise) {
    if (count_setting(file, key, otherwise) == 0)
      throw std::runtime_error(std::string(key) + " must not be 0");
    return count_setting(file, key, otherwise);
  };
  const int64_t width = size("n_embd", 768);
  Gpt2Config config = {.vocabulary = size("vocab_size", 50257),
                       .positions = size("n_positions", 1024),
                       .width = width,
                       .hidden = size("n_inner", 4 * width),
                       .heads = size("n_head", 12),
                       .layers = size("n_layer", 12),
                       .eps = setting<double>(file, "layer_norm_epsilon", 1e-5),
                       .tanh_gelu = activation != "gelu"};
  if (width % config.heads != 0) throw std::runtime_error("n_head must divide n_embd");
  if (!file.value("eos_token_id", nlohmann::json()).is_null())
    config.end_token = count_setting(file, "eos_token_id");
  return config;
}

// A checkpoint's names may have a prefix, and its linear layers' weights are [in, out]. It may also
// hold the causal masks, and the embedding again as the output layer.
nn::StateDict read_weights(const std::filesystem::path& path) {
  const auto own_name = [](const std::string& key) {
    return std::string(absl::StripPrefix(key, "transformer."));
  };
  std::vector<std::string> keys;
  for (const auto& entry : io::list_safetensors(path)) {
    const std::string name = own_name(entry.first);
    if (name.ends_with(".attn.bias") || name.ends_with(".masked_bias") ||
        name == "lm_head.weight") {
      continue;
    }
    keys.push_back(entry.first);
  }
  nn::StateDict state;
  for (auto& [key, loaded] : io::load_safetensors(path, {.names = keys})) {
    // Each is freed once it is converted, so the weights are not in memory twice.
    const Tensor value = std::move(loaded);
    const bool transposed = absl::StrContains(key, ".c_") && value.dim() == 2;
    state[own_name(key)] = contiguous(transposed ? value.t() : value).to(DType::kFloat32);
  }
  return state;
}

}  // namespace

Cache::Cache(const Gpt2Config& config) {
  const Shape shape = {config.heads, config.positions, config.width / config.heads};
  for (int64_t i = 0; i < config.layers; ++i) {
    keys.push_back(zeros(shape));
    values.push_back(zeros(shape));
  }
}

Gpt2::Gpt2(const Gpt2Config& config)
    : config(config),
      wte(config.vocabulary, config.width),
      wpe(config.positions, config.width),
      ln_f(config.width, {.eps = config.eps}) {
  const int64_t width = config.width;
  for (int64_t i = 0; i < config.layers; ++i) {
    h.push_back({nn::LayerNorm(width, {.eps = config.eps}),
                 {{width, 3 * width}, {width, width}},
                 nn::LayerNorm(width, {.eps = config.eps}),
                 {{width, config.hidden}, {config.hidden, width}}});
  }
}

Tensor Gpt2::operator()(const Tensor& tokens, Cache& cache) const {
  const SymInt count = tokens.size(0);
  Tensor x = wte(tokens) + wpe.weight.narrow(0, cache.length, count);
  for (size_t i = 0; i < h.size(); ++i) {
    const Block& block = h[i];
    x = x + attend(block.attn, block.ln_1(x), cache.keys[i], cache.values[i], cache.length);
    x = x +
        block.mlp.c_proj(gelu(block.mlp.c_fc(block.ln_2(x)), config.tanh_gelu ? "tanh" : "none"));
  }
  cache.length += count;
  return linear(ln_f(x[-1]), wte.weight);
}

Gpt2 load_gpt2(const std::filesystem::path& folder) {
  const Gpt2Config config = read_json(folder / "config.json", read_config);
  const std::filesystem::path weights = weights_in(folder);
  const nn::StateDict state = read_weights(weights);
  if (config.layers > std::ssize(state)) {
    throw std::runtime_error(weights.string() + " has fewer than n_layer layers");
  }
  Gpt2 model = [&] {
    const FakeMode no_memory;
    return Gpt2(config);
  }();
  try {
    nn::load_state_dict(model, state, {.assign = true});
  } catch (const Error& error) {
    throw std::runtime_error(weights.string() + " does not fit config.json: " + error.what());
  }
  return model;
}

}  // namespace examples
