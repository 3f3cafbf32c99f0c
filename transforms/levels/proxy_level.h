// The level that records every op into a graph. It starts a fresh stack, so none is below it.
#pragma once

#include "lamina/core/base/hash_map.h"
#include "lamina/fake/symbolic/shape_env.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/item.h"
#include "lamina/ops/aliasing/capture.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {

class ProxyLevel final : public Capture {
 public:
  struct Options {
    // Compute each op too.
    bool real = false;
    // If set, an integer that is read from a tensor becomes a symbol.
    ShapeEnv* symbols = nullptr;
    bool reads_sizes = true;
    // Make each draw at once, under the caller's levels, and capture its key.
    bool hoists_draws = false;
  };

  ProxyLevel(const char* transform, Level* caller, const Options& options)
      : Capture("proxy", transform, caller), options_(options) {}

  // The proxy of an argument, which the function sees with this type and these strides.
  const Tensor& add_input(const Tensor& x, const TensorType& type, const Shape& strides);

  // Adds an input or a capture with no tensor behind it, as a pure value. It is not in `sources`.
  Tensor add_value(const TensorType& type, bool is_input);
  // Adds a node that reads a symbol's value from `x`.
  void add_item(const Tensor& x, const ItemAttributes& item);

  // The graph, with these outputs and writes.
  Graph finish(const Effects& effects);
  // Which of the captures are hoisted keys.
  const std::vector<size_t>& keys() const { return keys_; }

  TensorList process(const Call& call) override;
  Tensor read(const Tensor& x, const char* op, const char* remedy) override;
  std::optional<SymInt> name_integer(const Tensor& x, const char* op, const char* remedy,
                                     int64_t min, int64_t max) override;
  Tensor inner_value(const Tensor& x) const override;
  bool withholds_ops() const override { return true; }
  void check_borrowing() override;

 private:
  Tensor lift(const Tensor& x) override;
  Value value_of(const Tensor& x) const;
  Tensor hoist_draw(const Call& call);
  TensorList compute(const Call& call, const TypeList& types);
  // The value that `value` has in the call that is being traced.
  Tensor compute_late(Value value, const char* op, const char* remedy);

  Options options_;
  GraphBuilder builder_;
  const TensorType* input_type_ = nullptr;
  std::vector<size_t> keys_;
  // Copies, so that computing a draw advances no generator.
  HashMap<std::shared_ptr<GeneratorState>, std::shared_ptr<GeneratorState>> generators_;
  // The results of compute_late so far, indexed by value id.
  std::vector<Tensor> computed_;
};

// What a trace says when its function reads a value on the host, and when it calls from_blob.
[[noreturn]] void fail_read_in_trace(const char* transform, const Tensor& x, const char* op,
                                     const char* remedy);
[[noreturn]] void fail_borrow_in_trace(const char* transform);

}  // namespace lamina::internal
