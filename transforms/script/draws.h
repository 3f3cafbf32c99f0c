// The random keys of one call of a compiled function. They are drawn on the host, as the function's
// own code asks for them, and are sources of its graph.
#pragma once

#include <vector>

#include "lamina/ops/primitives.h"

namespace lamina::internal {

// A draw whose key is the source at `position`.
struct KeySource {
  KeyAttributes attributes;
  size_t position;
};

// Unless `keep` is called, the destructor gives the draws back to their generators.
class DrawnKeys {
 public:
  DrawnKeys() = default;
  DrawnKeys(const DrawnKeys&) = delete;
  DrawnKeys& operator=(const DrawnKeys&) = delete;
  ~DrawnKeys() {
    if (!keys_.empty()) give_back();
  }

  // The next key of a generator. No level sees the draw.
  const Tensor& draw(const KeySource& source);
  std::vector<KeySource> sources() const;
  bool empty() const { return keys_.empty(); }

  // Passes each draw through the live levels, such as a vmap, and puts the result in `sources`.
  void announce(TensorList& sources);

  // Commits the draws that were used. Call it once the call has succeeded.
  void keep();
  void give_back() noexcept;

 private:
  struct Drawn {
    KeySource source;
    Tensor key;
    // A later chunk of a vmap takes the keys of the first, and so draws none itself.
    bool used = true;
  };

  std::vector<Drawn, PoolAllocator<Drawn>> keys_;
};

// Gives a key back to its generator, unless another has been drawn since.
void rewind(GeneratorState& generator, const Tensor& key);

}  // namespace lamina::internal
