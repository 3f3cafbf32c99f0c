#include "lamina/examples/gpt2/generate.h"

#include <stdexcept>

#include "absl/strings/str_cat.h"

namespace examples {
using namespace lamina;

Decoder::Decoder(const Gpt2& model)
    : config_(model.config), cache_(config_), step_(compile(model, {.fullgraph = true})) {}

Tensor Decoder::feed(const Tokens& tokens) {
  if (tokens.empty()) throw std::runtime_error("the prompt is empty");
  if (std::ssize(tokens) > room()) {
    throw std::runtime_error(absl::StrCat("the text has ", tokens.size(),
                                          " tokens, and the model has room for ", room()));
  }
  // With this, and the cache's length once it has changed, a graph serves every length.
  const Tensor input = tensor(tokens);
  mark_dynamic(input, 0, 1, config_.positions);
  return step_(input, cache_);
}

int64_t choose_token(const Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return argmax(logits).item<int64_t>();
  Tensor scores = logits;
  Tensor tokens = arange(logits.numel());
  if (sampling.top_k > 0 && sampling.top_k < logits.numel()) {
    std::tie(scores, tokens) = topk(logits, sampling.top_k);
  }
  const Tensor totals =
      cumsum(exp((scores - amax(scores)).to(DType::kFloat64) / sampling.temperature), 0);
  const Tensor point = rand({}, sampling.generator, DType::kFloat64) * totals[-1];
  return tokens[sum(totals < point)].item<int64_t>();
}

Ending generate(Decoder& decoder, const Tokens& prompt, int64_t count, const Sampling& sampling,
                const std::function<void(int64_t token)>& emit) {
  decoder.clear();
  Tokens unseen = prompt;
  for (int64_t i = 0; i < count; ++i) {
    if (decoder.room() == 0) return Ending::kFullContext;
    const int64_t token = choose_token(decoder.feed(unseen), sampling);
    if (token == decoder.config().end_token) return Ending::kEndToken;
    emit(token);
    unseen = {token};
  }
  return Ending::kCount;
}

}  // namespace examples
