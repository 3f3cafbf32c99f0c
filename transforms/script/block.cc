#include "lamina/transforms/script/block.h"

#include <algorithm>

#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {
namespace {

TypeList no_types() { return {}; }

}  // namespace

Block::Block(ScriptLevel& script, Kind kind, const char* transform, const Arguments* arguments,
             SymInt batch)
    : Level("proxy", transform, Reach::kAmbient),
      script_(script),
      kind_(kind),
      arguments_(arguments),
      batch_(batch),
      outer_nesting_(script.nesting),
      depth_(script.nesting.depth + 1) {
  take_calls_directly();
  ScriptLevel::Nesting inner = script.nesting;
  inner.depth = depth_;
  inner.derivatives += kind == Kind::kDerivative ? 1 : 0;
  if (kind == Kind::kBody || kind == Kind::kWritingBody) {
    ++inner.bodies;
    inner.body_of = transform;
  }
  script.nesting = inner;
  try {
    script.add_step(kEnter, {}, {}, no_types);
  } catch (...) {
    script.nesting = outer_nesting_;
    throw;
  }
}

Tensor Block::add_input(const TensorType& type, const Tensor& value) {
  const Tensors operands(&value, value.defined() ? 1 : 0);
  Tensor input = std::move(
      script_.add_step(kInput, operands, TypeAttributes{type}, [&] { return TypeList{type}; })[0]);
  if (kind_ == Kind::kBody) inputs_.push_back(input);
  return input;
}

void Block::yield(Tensors results) { script_.add_step(kYield, results, {}, no_types); }

void Block::check_write(const char* op, const Tensor& target, const Tensor& value) const {
  if (arguments_ != nullptr) arguments_->check_write(op, target);
  const bool is_outer = birth_of(target) < id();
  if (kind_ == Kind::kBody) {
    const auto is_written = [&](const Tensor& x) {
      return Footprint(x).space == Footprint(target).space;
    };
    if ((is_outer || std::any_of(inputs_.begin(), inputs_.end(), is_written)) &&
        target.numel() != 0) {
      fail_impure(transform(), target.type());
    }
  } else if (is_outer && kind_ != Kind::kWritingBody) {
    // Whether the value belongs to the transform is known only when its rules run, so a step defers
    // the check. A value of a real level inside the block has been refused already.
    if (const Tensor pure = current(value); script_.owns(pure)) {
      script_.add_step(kOuterWrite, {pure}, OuterWriteAttributes{op, target.type(), depth_},
                       no_types);
    }
  }
}

std::string Block::describe() const {
  return kind_ == Kind::kBatch ? text(transform(), " (batch size ", batch_, ")") : transform();
}

TypeList stage_body(ScriptLevel& script, const char* op, absl::Span<const TensorType> inputs,
                    ListFunction f, Block::Kind kind) {
  Block block(script, kind, op);
  TensorList arguments;
  for (const TensorType& type : inputs) arguments.push_back(block.add_input(type));
  const TensorList results = f(arguments);
  block.yield(results);
  return types_of(results);
}

TensorList apply_staged(ScriptLevel& script, const Staged& staged, Tensors operands, Shape settings,
                        absl::FunctionRef<TypeList()> types) {
  return script.add_step(kApply, operands, ApplyAttributes{&staged, std::move(settings)}, types);
}

}  // namespace lamina::internal
