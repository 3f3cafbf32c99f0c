// Generation, token by token, from a compiled model and its cache.
#pragma once

#include <functional>

#include "lamina/examples/gpt2/model.h"
#include "lamina/examples/gpt2/tokenizer.h"

namespace examples {

// One growing text.
class Decoder {
 public:
  explicit Decoder(const Gpt2& model);

  // Appends one or more tokens, and gives the logits of the next.
  lamina::Tensor feed(const Tokens& tokens);
  // Starts a new text, and keeps what has been compiled.
  void clear() { cache_.length = 0; }

  const Gpt2Config& config() const { return config_; }
  // How many more tokens the model's context holds.
  int64_t room() const { return config_.positions - cache_.length; }
  int64_t compilations() const { return step_.stats().compilations; }

 private:
  Gpt2Config config_;
  Cache cache_;
  lamina::Compiled<Gpt2> step_;
};

struct Sampling {
  // 0 takes the likeliest token.
  double temperature = 0;
  // Draws among this many of the likeliest tokens. 0 is all.
  int64_t top_k = 0;
  lamina::Generator generator = lamina::Generator(0);
};

int64_t choose_token(const lamina::Tensor& logits, const Sampling& sampling);

// Why generation stopped.
enum class Ending : uint8_t { kCount, kEndToken, kFullContext };

// Continues `prompt` by up to `count` tokens, and calls `emit` with each.
Ending generate(Decoder& decoder, const Tokens& prompt, int64_t count, const Sampling& sampling,
                const std::function<void(int64_t token)>& emit);

}  // namespace examples
