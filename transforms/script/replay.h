// Running a script's steps for real, through the real transforms.
#pragma once

#include "lamina/dispatch/level.h"
#include "lamina/transforms/script/script.h"

namespace lamina::internal {

// A value that is not known is undefined, and so is whatever is computed from it.
class Replay {
 public:
  // Runs the steps up to `end` that have not yet run. The script may have grown since the last
  // call.
  void run_to(const Script& script, size_t end);

  const Tensor& value(int64_t number) const { return values_[number]; }

 protected:
  explicit Replay(const Literals& literals) : literals_(literals) {}
  ~Replay() = default;

  // The source at `position`, counting through the arguments' leaves and then the other sources.
  virtual Tensor source(size_t position, const TensorType& type) = 0;
  // The value of one of the script's sizes.
  virtual SymInt size(SymInt size) = 0;
  // The run-time tensor that replaces a literal, or undefined. For a number it is 0-dim, in the
  // dtype that the number's op computes in.
  virtual Tensor number(size_t /*slot*/) { return {}; }
  virtual Tensor constant(size_t /*slot*/) { return {}; }
  virtual void read_size(const Tensor& /*x*/, const ItemAttributes& /*item*/) {}

 private:
  // The positions of a block's kEnter and kYield.
  using Block = std::pair<size_t, size_t>;

  void run(size_t begin, size_t end, std::vector<Block>& blocks);
  std::optional<size_t> yield_of(size_t enter) const;
  TensorList run_block(const Block& block, Tensors inputs, std::vector<int64_t>* exports);
  TensorList apply(size_t position, Tensors operands, std::vector<Block>& blocks);
  TensorList run_op(size_t position, TensorList tensors);
  void check_outer_write(size_t position);
  // The level that an op on these operands is dispatched from.
  Level* level_for(const Step& step, Tensors operands) const;
  OwnedAttributes sized_attributes(const Step& step);
  TensorType sized_type(size_t value);

  const Literals& literals_;
  const Script* script_ = nullptr;
  size_t done_ = 0;
  std::vector<Tensor> values_;
  // Per step: the position of a kConstant among the constants.
  std::vector<size_t> ordinals_;
  size_t source_count_ = 0;
  size_t constant_count_ = 0;
  // Per value: the last step that uses it.
  std::vector<size_t> last_use_;
  // Per block depth: the innermost real level.
  std::vector<Level*> levels_;
  // Blocks that have ended and await their kApply, and per depth, the kEnter of a block run inline.
  std::vector<Block> pending_;
  std::vector<size_t> open_;
  // The depth of the innermost running block that exports values, or 0, and the kOuterWrites that
  // wait for it to end.
  uint32_t exporting_ = 0;
  std::vector<size_t> waiting_writes_;
};

// The dtype in which an element-wise step, or a kFull, takes its numbers, and on which device.
TensorOptions number_options(const Script& script, const Step& step);

// Passes an already drawn `key` through the live levels, as if it were being drawn now.
Tensor announce_key(const Tensor& key, bool* reached_bottom = nullptr);

}  // namespace lamina::internal
