#include "lamina/transforms/script/draws.h"

#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/transforms/script/replay.h"

namespace lamina::internal {

void rewind(GeneratorState& generator, const Tensor& key) {
  const Dense* dense = as_dense(key);
  if (dense == nullptr) return;
  const uint64_t used = read_from(key.device(), dense->data<uint64_t>() + 1);
  uint64_t expected = used + 1;
  generator.counter.compare_exchange_strong(expected, used);
}

const Tensor& DrawnKeys::draw(const KeySource& source) {
  // Reserve first, so that a failed allocation does not advance the generator.
  if (keys_.size() == keys_.capacity()) keys_.reserve(2 * keys_.size() + 2);
  const Call call = {kNextKey, {}, source.attributes};
  return keys_.emplace_back(Drawn{source, execute(call, kNextKey.infer(call, 0))}).key;
}

std::vector<KeySource> DrawnKeys::sources() const {
  std::vector<KeySource> all;
  all.reserve(keys_.size());
  for (const Drawn& drawn : keys_) all.push_back(drawn.source);
  return all;
}

void DrawnKeys::announce(TensorList& sources) {
  if (level_stack.top == nullptr) return;
  for (Drawn& drawn : keys_) {
    drawn.used = false;
    sources[drawn.source.position] = announce_key(drawn.key, &drawn.used);
  }
}

void DrawnKeys::keep() {
  std::erase_if(keys_, [](const Drawn& drawn) { return drawn.used; });
  give_back();
}

void DrawnKeys::give_back() noexcept {
  try {
    for (auto drawn = keys_.rbegin(); drawn != keys_.rend(); ++drawn) {
      rewind(*drawn->source.attributes.generator, drawn->key);
    }
  } catch (const std::exception&) {
    // Keys cannot be read from a device that has failed. Skipping some draws is harmless.
  }
  keys_.clear();
}

}  // namespace lamina::internal
