// Blocks: how a transform or an op of control flow enters a script. Its function runs once, on
// proxies of its own, and its rules wait until the script is expanded.
#pragma once

#include "lamina/transforms/calling/arguments.h"
#include "lamina/transforms/script/script_level.h"

namespace lamina::internal {

class Block final : public Level {
 public:
  enum class Kind : uint8_t {
    kDerivative,
    kBatch,
    kBody,         // Of a branch or a loop. It may write only to the tensors that it made.
    kWritingBody,  // Of a checkpoint.
  };

  // `script` is ScriptLevel::innermost(). `batch` is the size shown in errors.
  Block(ScriptLevel& script, Kind kind, const char* transform, const Arguments* arguments = nullptr,
        SymInt batch = 0);
  ~Block() override { script_.nesting = outer_nesting_; }

  // Adds the next argument of the block's function. `value`, if defined, has the same elements.
  Tensor add_input(const TensorType& type, const Tensor& value = {});
  void yield(Tensors results);

  TensorList process(const Call& call) override { return script_.process_at(depth_, *this, call); }
  Tensor process_direct(const Call& call) override {
    return script_.process_direct_at(depth_, *this, call);
  }
  // A block owns no tensor.
  Tensor read(const Tensor& x, const char* /*op*/, const char* /*remedy*/) override { return x; }
  Tensor inner_value(const Tensor& x) const override { return x; }
  void check_write(const char* op, const Tensor& target, const Tensor& value) const override;
  std::string describe() const override;

 private:
  ScriptLevel& script_;
  const Kind kind_;
  const Arguments* const arguments_;
  const SymInt batch_;
  const ScriptLevel::Nesting outer_nesting_;
  const uint32_t depth_;
  // Kept only for Kind::kBody, which may not write to them.
  TensorList inputs_;
};

// Runs the body of a branch, a loop or a checkpoint as a block. Gives the types of its results.
TypeList stage_body(ScriptLevel& script, const char* op, absl::Span<const TensorType> inputs,
                    ListFunction f, Block::Kind kind = Block::Kind::kBody);

// Applies `staged` to the blocks that have just ended. `types` gives those of its outputs.
TensorList apply_staged(ScriptLevel& script, const Staged& staged, Tensors operands, Shape settings,
                        absl::FunctionRef<TypeList()> types);

}  // namespace lamina::internal
