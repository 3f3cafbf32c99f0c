// The level of vmap. Each of its tensors stands for one example, and holds them all, with the batch
// as the first dim.
#pragma once

#include <vector>

#include "lamina/transforms/calling/arguments.h"
#include "lamina/transforms/calling/batch_options.h"

namespace lamina::internal {

// The examples that run together.
struct Chunk {
  const char* transform;
  Randomness randomness;
  SymInt total;
  SymInt start;
  SymInt size;
  // The random keys that the function has drawn. All chunks use them, so chunking changes no draw.
  std::vector<Tensor>& keys;

  bool is_last() const { return start + size == total; }
};

// The strides of one example. Where examples interleave, the gaps between its elements would be as
// large as the batch, so they are closed and only the order of its dims is kept.
Shape example_strides(const Tensor& x, int64_t dim);

// Runs each chunk of a batch, and joins the results along their first dim.
TensorList run_chunks(const char* transform, SymInt total, const BatchOptions& options,
                      absl::FunctionRef<TensorList(const Chunk&)> run);

class BatchedLevel final : public Level {
 public:
  explicit BatchedLevel(const Chunk& chunk, const Arguments* arguments = nullptr)
      : Level("batched", chunk.transform, Reach::kOwnTensors),
        chunk_(chunk),
        arguments_(arguments) {}

  // `batch` is a pure value that nothing will change.
  Tensor wrap(Tensor batch) const;
  // The whole batch of `x`, expanded if it is the same for all examples.
  Tensor unwrap(const Tensor& x) const;
  bool is_batched(const Tensor& x) const;

  TensorList process(const Call& call) override;
  Tensor read(const Tensor& x, const char* op, const char* remedy) override;
  Tensor inner_value(const Tensor& x) const override { return *payload<Tensor>(x); }
  void check_write(const char* op, const Tensor& target, const Tensor& value) const override;
  std::string describe() const override;

 private:
  Tensor draw_key(const Call& call);

  const Chunk& chunk_;
  const Arguments* arguments_;
  size_t draws_ = 0;
};

}  // namespace lamina::internal
