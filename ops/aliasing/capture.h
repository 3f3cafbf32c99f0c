// Capture: the part that make_fx, compile, functionalize and FakeMode share.
//
// Inside such a level, each argument and each tensor from outside (together, the sources) is
// replaced by a proxy. Sources that share memory get views of one cell, so a write to one shows
// in the others. Nothing outside changes until the function has returned.
#pragma once

#include <deque>
#include <vector>

#include "lamina/core/base/address_map.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/value_cell.h"

namespace lamina::internal {

// A result that shares its elements with a source or with another result.
struct ResultView {
  size_t result;
  bool of_source;
  size_t base;
  Shape base_strides;
  // Those of its pairs, if it is complex. The offset counts from the base's first real number.
  Shape shape;
  Layout layout;
  bool detached = false;
  // The result is the source itself, whatever its shape and layout.
  bool whole = false;

  static void fields(auto& field, auto&... view) {
    field("result", view.result...);
    field("of_source", view.of_source...);
    field("base", view.base...);
    field("base_strides", view.base_strides...);
    field("shape", view.shape...);
    field("strides", view.layout.strides...);
    field("offset", view.layout.offset...);
    field("detached", view.detached...);
    field("whole", view.whole...);
  }
};

// What a function did, in pure values of the level.
struct Effects {
  // Its results, and then any that `views` need as bases.
  TensorList results;
  std::vector<ResultView> views;
  // The sources that it wrote to, and their final values.
  std::vector<size_t> written;
  TensorList final_values;
  // Whether these effects hold only for sources that overlap as the traced ones did.
  bool depends_on_overlap = false;
};

class Capture : public CapturingLevel {
 public:
  // The proxy of an argument. Arguments are added before any capture, and each is its own source. A
  // symbolic trace passes `strides` to replace the argument's.
  const Tensor& add_argument(const Tensor& x, const std::optional<Shape>& strides = {}) {
    return add_source(x, strides);
  }
  const Tensor& proxy_for(const Tensor& x) final;

  TensorList sources() const;
  Effects effects(Tensors results);

 protected:
  // With kNone each source has a cell of its own, which is right unless one that overlaps another
  // is written.
  enum class Sharing : uint8_t { kByMemory, kNone };

  // `caller` is the innermost level where the sources come from.
  Capture(const char* kind, const char* transform, Level* caller,
          Sharing sharing = Sharing::kByMemory)
      : CapturingLevel(kind, transform), caller_(caller), sharing_(sharing) {}

  Level* caller() const { return caller_; }
  size_t source_count() const { return sources_.size(); }
  const Tensor& proxy_at(size_t source) const { return sources_[source].proxy; }

  // The value of the next source, as a wrapper of this level. The caller's levels are live.
  virtual Tensor lift(const Tensor& x) = 0;

 private:
  struct Source {
    Tensor original;
    Tensor proxy;
    ValueCell* cell;
    size_t origin;
  };

  const Tensor& add_source(const Tensor& x, const std::optional<Shape>& strides);
  void find_views(Tensors results, Effects& effects) const;

  Level* caller_;
  Sharing sharing_;
  std::deque<Source, PoolAllocator<Source>> sources_;
  // The index of the first source for each captured tensor, and for each address space.
  AddressMap captured_;
  AddressMap spaces_;
};

// A key for how the sources alias: equal for two lists if and only if they overlap alike.
std::vector<int64_t> overlap_pattern(Tensors sources);

// Applies a function's effects, given their values outside the level, and returns the results as
// the user gets them. If a write is refused, none is made.
TensorList commit(const char* op, Tensors sources, TensorList results,
                  absl::Span<const ResultView> views, absl::Span<const size_t> written,
                  TensorList final_values);

}  // namespace lamina::internal
