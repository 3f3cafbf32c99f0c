// The level on which a compiled function's own code runs. It computes nothing: it checks each op
// against a script, or adds it to one, and gives back a proxy that has only a type.
#pragma once

#include "lamina/ops/aliasing/capture.h"
#include "lamina/transforms/script/draws.h"
#include "lamina/transforms/script/sizes.h"

namespace lamina::internal {

struct ScriptOptions {
  const char* transform;
  // Whether an integer that is read from a tensor becomes a symbol.
  bool reads_sizes = true;
  // Whether derivatives and vmap are blocks. If not, their rules run at once, on every call.
  bool stages_transforms = true;
  // Whether sources that share memory share a cell even if some size is symbolic. That bakes their
  // relative offsets into the script, so it is off until an overlapping source is written.
  bool follows_overlap = false;
  // Whether a custom function that differs from the script's may be replaced by its forward's ops.
  bool inlines_custom_functions = false;
};

// What one run of a function's code gave.
struct ScriptRun {
  // The known script that the run followed to the end, or else `draft`.
  const Script* script = nullptr;
  std::unique_ptr<Script> draft;
  // Set by the cache: its own script with the same steps, if it has one.
  const Script* known = nullptr;
  // The known script that the draft diverged from, if any, and at which step.
  const Script* left = nullptr;
  size_t left_at = 0;

  // The leaves of the arguments, and then the captured tensors and the keys.
  TensorList sources;
  Literals literals;
  // The values of the script's input symbols.
  Dims symbols;
  // The id of the environment that the run's symbolic sizes belong to.
  uint64_t names = 0;
  // Whether a size that depends on data was assumed from a script, rather than computed.
  bool guessed = false;
  // Whether a derivative of a custom function was staged, so that the user's rules did not run.
  bool staged_custom_rules = false;
  bool inlined_custom_functions = false;
  // The proxies and views that the function stored outside itself. Each is to become a result.
  TensorList escaped;
};

// Calls the function on these leaves and SymInts, and gives the slots of what it leaves behind.
using HostCode = absl::FunctionRef<Slots(TensorList leaves, const Shape& integers)>;

// Runs `code` on a fresh stack of levels, following `start`, which must fit the inputs. If `start`
// has no steps, a new script is written. The result slots are left with only their types. On entry,
// `run` must hold the inputs as its sources, and the values of its symbols.
void run_script(const ScriptOptions& options, const Script& start, const KnownScripts& known,
                const Shape& integers, HostCode code, DrawnKeys& keys, ScriptRun& run);

class ScriptLevel final : public Capture {
 public:
  ScriptLevel(const ScriptOptions& options, const Script& start, const KnownScripts& known,
              DrawnKeys& keys, ScriptRun& run, Level* caller);
  ~ScriptLevel() override;

  // Null unless the innermost level is a ScriptLevel or one of its blocks.
  static ScriptLevel* innermost();

  // The proxies of the arguments' leaves, and their SymInts.
  TensorList add_inputs(Shape& integers);
  void finish(const Slots& results);

  // A step that is not an op. `types` is called only if the step is new.
  TensorList add_step(const Primitive& primitive, Tensors operands, AttributesRef attributes,
                      absl::FunctionRef<TypeList()> types);
  // An op that reaches the block at `depth`, or with 0, the level itself.
  TensorList process_at(uint32_t depth, Level& level, const Call& call);
  Tensor process_direct_at(uint32_t depth, Level& level, const Call& call);

  const ScriptOptions& options() const { return options_; }

  // How many blocks are open, and how many of those are derivatives and control-flow bodies.
  struct Nesting {
    uint32_t depth = 0;
    uint32_t derivatives = 0;
    uint32_t bodies = 0;
    // The innermost op of control flow.
    const char* body_of = nullptr;
  } nesting;

  TensorList process(const Call& call) override { return process_at(0, *this, call); }
  Tensor process_direct(const Call& call) override { return process_direct_at(0, *this, call); }
  Tensor read(const Tensor& x, const char* op, const char* remedy) override;
  std::optional<SymInt> name_integer(const Tensor& x, const char* op, const char* remedy,
                                     int64_t min, int64_t max) override;
  Tensor inner_value(const Tensor& /*x*/) const override { return {}; }
  bool withholds_ops() const override { return true; }
  void check_borrowing() override;
  void note_view(Alias& view) override { view.join(views_); }
  LiveSymbols* symbols() const override;

 private:
  class Proxy;
  using Numbers = absl::InlinedVector<int64_t, 8, PoolAllocator<int64_t>>;

  Tensor lift(const Tensor& x) override;
  Tensor make_proxy(size_t value, const TensorType& type);
  Tensor output(size_t value);
  Tensor symbolic_output(size_t value);
  TensorList outputs_of(const Step& step);
  int64_t value_of(const Tensor& x);
  int64_t resolved_value_of(const Tensor& x);
  int64_t encode(const Operand& operand);
  int64_t encode_size(SymInt size);

  const Step* follow(uint32_t depth, const Primitive& primitive, absl::Span<const int64_t> operands,
                     AttributesRef attributes);
  const Step* follow_stored(uint32_t depth, const Primitive& primitive,
                            absl::Span<const int64_t> operands, AttributesRef attributes);
  const Step& write(uint32_t depth, const Primitive& primitive, absl::Span<const int64_t> operands,
                    AttributesRef attributes, TypeList types);
  // The step of `call`, which the script holds in the form of `stored`.
  const Step* step_for(uint32_t depth, const Call& call, const Call& stored);
  void take_literals(Operands operands);

  TensorList process_factory(uint32_t depth, const Call& call);
  TensorList process_opaque(uint32_t depth, const Call& call);
  TensorList find_escaped(const Slots& results);

  const ScriptOptions options_;
  ScriptRun& run_;
  DrawnKeys& keys_;
  ScriptCursor cursor_;
  LateValues late_;
  mutable ScriptSymbols symbols_;
  // The type of the argument that is being lifted, if one is.
  const TensorType* input_type_ = nullptr;
  LiveEntry proxies_;
  LiveEntry views_;
};

}  // namespace lamina::internal
