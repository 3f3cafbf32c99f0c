// Cells, which give levels pure values while users keep views and writes.
//
// Tensors that view one another share a cell, which models their common memory as an immutable
// value. A write replaces that value, and a view that is read afterwards is recomputed from it.
// Only ops/ can build these values (ops/aliasing/aliasing.h), so the cell is abstract here.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "lamina/core/base/scope.h"
#include "lamina/core/tensor.h"
#include "lamina/core/types/layout.h"

namespace lamina::internal {

class Cell {
 public:
  explicit Cell(LevelId birth) : birth(birth) {}
  virtual ~Cell() = default;

  // The pure value that a view with this type and layout now has.
  virtual Tensor read(const TensorType& type, const Layout& layout, bool detached) = 0;

  // Calls `visit` on each value that the cell holds.
  virtual void visit_values(absl::FunctionRef<void(const Tensor&)> visit) const = 0;

  // The newest level when the memory was created. No younger level's value may be written here.
  const LevelId birth;
  // The number of writes so far.
  uint64_t version = 0;
};

// A node of an intrusive list of live tensors, which unlinks itself when the tensor is destroyed. A
// node with no tensor serves as the list's head.
class LiveEntry {
 public:
  LiveEntry() = default;
  LiveEntry(const LiveEntry&) = delete;
  LiveEntry& operator=(const LiveEntry&) = delete;
  ~LiveEntry() { leave(); }

  void join(LiveEntry& head) {
    previous_ = std::exchange(head.previous_, this);
    next_ = std::exchange(previous_->next_, this);
  }
  void leave() {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    previous_ = next_ = this;
  }
  LiveEntry* next() const { return next_; }

  // For the list's owner: how many of the tensor's references are accounted for.
  uint32_t accounted = 0;

 private:
  LiveEntry* previous_ = this;
  LiveEntry* next_ = this;
};

// A view taken under a level.
class Alias final : public TensorImpl, public LiveEntry {
 public:
  Alias(const TensorType& type, Layout&& layout, std::shared_ptr<Cell> cell, Tensor value)
      : TensorImpl(Kind::kAlias, type),
        layout(std::move(layout)),
        cell(std::move(cell)),
        value_(std::move(value)),
        version_(this->cell->version) {}

  // NOLINTBEGIN(misc-new-delete-overloads): the sized form is the matching one.
  static void* operator new(size_t /*bytes*/) { return allocate_host(kLargestImplBytes); }
  static void operator delete(void* memory) { free_host(memory, kLargestImplBytes); }
  // NOLINTEND(misc-new-delete-overloads)

  // The value as it was last read, if it has been.
  const Tensor& cached_value() const { return value_; }
  bool is_up_to_date() const { return version_ == cell->version && value_.defined(); }
  const Tensor& value() {
    if (!is_up_to_date()) {
      value_ = cell->read(type, layout, detached);
      version_ = cell->version;
    }
    return value_;
  }

  const Layout layout;
  const std::shared_ptr<Cell> cell;
  bool detached = false;
  // The tensor that this is a view of, as an index among the cell's origins (see ValueCell).
  size_t origin = 0;

 private:
  TensorImpl* move_to(void* memory) noexcept override;  // NOLINT(bugprone-exception-escape)

  Tensor value_;
  uint64_t version_;
};

// The layout that the user sees. The result of an op that is not a view is always contiguous.
Layout layout_of(const Tensor& x);

}  // namespace lamina::internal
