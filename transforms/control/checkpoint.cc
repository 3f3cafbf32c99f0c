// checkpoint. Its operands are the function's captures, and they are all that a tape keeps.
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal {
namespace {

class Checkpoint final : public Opaque {
 public:
  explicit Checkpoint(SubgraphPtr code) : Opaque(kCheckpoint), code_(std::move(code)) {}

  void list(AttributeList& out) const override { out.add("body", text(code_->graph()).c_str()); }
  std::shared_ptr<const Opaque> with_bodies(std::vector<Graph>&& bodies) const override {
    return std::make_shared<Checkpoint>(std::make_shared<const Subgraph>(std::move(bodies[0])));
  }
  std::optional<Control> control() const override { return Control{{&code_->graph()}}; }

  TensorList trace_again(Tensors operands) const override {
    return checkpoint_lists([&] { return (*code_)(operands); });
  }

  void validate(Tensors operands) const override { code_->check_sources(types_of(operands)); }
  TypeList infer(Tensors /*operands*/) const override { return code_->result_types(); }
  TensorList run(Tensors operands) const override { return (*code_)(operands); }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    const Flags shared = inverted(code_->dependent(batched));
    return {checkpoint_lists([&] { return vmap_lists(*code_, operands, batched, batch, shared); }),
            shared};
  }

  Flags reached(const Flags& moving, Tensors /*outputs*/) const override {
    return code_->reached(moving);
  }
  TensorList jvp(const Point& at, Tensors tangents) const override {
    return jvp_lists(*code_, at.kept, tangents).tangents;
  }
  TensorList vjp(const Point& at, Tensors cotangents) const override {
    return vjp_lists(*code_, at.kept, at.moving, cotangents);
  }

 private:
  SubgraphPtr code_;
};

constexpr Staged kStagedCheckpoint = {
    .name = "checkpoint",
    .run = [](Tensors /*operands*/, const Shape& /*settings*/,
              auto blocks) { return checkpoint_lists([&] { return blocks[0]({}); }); },
    .exports = true};

}  // namespace

TensorList checkpoint_lists(Thunk f) {
  const auto body = [&](Tensors) { return f(); };
  if (ScriptLevel* script = ScriptLevel::innermost()) {
    const TypeList types = stage_body(*script, "checkpoint", {}, body, Block::Kind::kWritingBody);
    return apply_staged(*script, kStagedCheckpoint, {}, {}, [&] { return TypeList(types); });
  }
  const Closure closure("checkpoint", {}, body);
  return closure.write_back("checkpoint",
                            (*std::make_shared<Checkpoint>(closure.code))(closure.captured));
}

}  // namespace lamina::internal
