// Branches, loops, and the sequences that loops build.
//
// A condition that can be read is followed on the host, where shapes may differ between branches
// and steps. Any other becomes `cond`, `while_loop` or `scan`.
#include "lamina/core/dense.h"
#include "lamina/dispatch/level.h"
#include "lamina/io/onnx.h"
#include "lamina/io/onnx/op.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;

bool is_traced() {
  return ops_are_withheld() ||
         (level_stack.top != nullptr && level_stack.top->capturing() != nullptr);
}

bool can_read(const Value& x) {
  return x.known() != nullptr || (!is_traced() && as_dense(x.tensor()) != nullptr);
}

TensorList tensors_of(const Values& values) {
  TensorList tensors;
  for (const Value& value : values) tensors.push_back(value.tensor());
  return tensors;
}

Values values_of(Tensors tensors) { return {tensors.begin(), tensors.end()}; }

// ONNX allows what these ops do not, such as a carry that grows. A TraceError makes `compile` run
// such a model eagerly, and that also brings out an error that has another cause.
Values as_one_op(absl::FunctionRef<TensorList()> op) {
  try {
    return values_of(op());
  } catch (const io::UnsupportedModelError&) {
    throw;
  } catch (const Error& error) {
    throw TraceError(error.what());
  }
}

Values branch(C c) {
  const size_t counts[] = {c.graph("then_branch").outputs.size(),
                           c.graph("else_branch").outputs.size()};
  if (counts[0] != counts[1]) fail("its branches give ", counts[0], " and ", counts[1], " outputs");
  const auto run = [&](bool which) {
    return c.frame.run(c.graph(which ? "then_branch" : "else_branch"), {});
  };
  if (can_read(c.value(0))) return run(c.value(0).read_size() != 0);
  return as_one_op([&] {
    return cond_lists(
        as_predicate("If", c[0]), [&] { return tensors_of(run(true)); },
        [&] { return tensors_of(run(false)); });
  });
}

// Its body takes the step's number, the condition and the state. It gives the condition, the state,
// and the entries of the outputs that are stacked.
class Loop {
 public:
  explicit Loop(C c)
      : c_(c),
        body_(c.graph("body")),
        going_(c.has(1) ? c.value(1) : Value::of(true, DType::kBool)) {
    if (c.inputs.size() > 2) state_.assign(c.inputs.begin() + 2, c.inputs.end());
    if (body_.inputs.size() != state_.size() + 2 || body_.outputs.size() <= state_.size()) {
      fail("its body does not take and give a condition and ", state_.size(), " carried values");
    }
    stacked_.resize(body_.outputs.size() - 1 - state_.size());
  }

  Values run() && {
    const bool has_tensors =
        std::none_of(state_.begin(), state_.end(), [](const Value& x) { return x.is_sequence(); });
    const bool is_fixed = c_.has(0) && c_.value(0).known() != nullptr && going_.known() != nullptr;
    const bool is_scan =
        has_tensors && is_traced() && only_counts() && (is_fixed || !stacked_.empty());
    if (is_scan) {
      const SymInt steps =
          going_.read_size() != 0 ? sym_max(c_.value(0).read_size(), 0) : SymInt(0);
      try {
        return as_scan(steps);
      } catch (const TraceError&) {
        // The body may slice by the step's number, which an unrolled loop knows.
        constexpr int64_t kMostUnrolled = 64;
        if (!is_fixed || steps > kMostUnrolled) throw;
      }
    }
    int64_t step = 0;
    for (;; ++step) {
      const bool is_hidden =
          is_traced() || !can_read(going_) || (c_.has(0) && !can_read(c_.value(0)));
      if (!is_scan && is_hidden && has_tensors && stacked_.empty()) return as_while(step);
      if ((c_.has(0) && step >= c_.value(0).read_size()) || going_.read_size() == 0) break;
      step_on_host(step);
    }
    // Only a trace of the body tells the shapes of the entries that there are none of.
    if (step == 0 && !stacked_.empty()) return as_scan(0);
    for (const std::vector<Tensor>& entries : stacked_) state_.emplace_back(stack(entries));
    return std::move(state_);
  }

 private:
  // Whether the body leaves a true condition as it is.
  bool only_counts() const {
    const Scalar* constant = c_.frame.program.constants[body_.outputs[0]].number();
    return c_.has(0) &&
           (body_.outputs[0] == body_.inputs[1] || (constant != nullptr && constant->to<bool>()));
  }

  Values run_body(const Value& step, Values state) const {
    state.insert(state.begin(), {step, Value::of(true, DType::kBool)});
    return c_.frame.run(body_, std::move(state));
  }

  void step_on_host(int64_t step) {
    const Values outputs = run_body(Value::of(step), state_);
    going_ = outputs[0];
    std::copy_n(outputs.begin() + 1, state_.size(), state_.begin());
    for (size_t i = 0; i < stacked_.size(); ++i)
      stacked_[i].push_back(outputs[1 + state_.size() + i].tensor());
  }

  Values as_scan(SymInt steps) const {
    const auto step = [&](Tensors all) {
      const Values outputs = run_body(all.back(), values_of(all.first(state_.size())));
      return tensors_of({outputs.begin() + 1, outputs.end()});
    };
    return as_one_op([&] { return scan_lists(step, tensors_of(state_), {arange(steps)}, {}); });
  }

  Values as_while(int64_t first) const {
    // From the condition and the state, to those with the step's number between them.
    const auto with_number = [&](TensorList all, const Tensor& number) {
      all[0] = as_predicate("Loop", all[0]);
      if (c_.has(0)) all[0] = all[0] & (number < c_[0].reshape({}));
      all.insert(all.begin() + 1, number);
      return all;
    };
    const auto step = [&](Tensors all) {
      return with_number(tensors_of(run_body(all[1], values_of(all.subspan(2)))), all[1] + 1);
    };
    const TensorList start =
        with_number(list_of({going_.tensor()}, tensors_of(state_)), tensor(first));
    const Values last = as_one_op([&] { return while_lists(step, start, std::nullopt); });
    return {last.begin() + 2, last.end()};
  }

  const Call& c_;
  const Graph& body_;
  Value going_;
  Values state_;
  std::vector<std::vector<Tensor>> stacked_;
};

Values scan_op(C c) {
  const Graph& body = c.graph("body");
  const std::vector<Tensor> inputs = c.tensors();
  const int64_t scanned = c.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs) ||
      body.outputs.size() + scanned < inputs.size()) {
    fail("cannot scan ", scanned, " of ", inputs.size(), " inputs with a body of ",
         body.outputs.size(), " outputs");
  }
  const size_t carried = inputs.size() - scanned;
  const auto setting = [&](const char* name, size_t i) -> int64_t {
    const Shape list = c.integers(name);
    return i - carried < list.size() ? list[i - carried] : SymInt(0);
  };
  TensorList entries;
  for (size_t i = carried; i < inputs.size(); ++i) {
    const Tensor x = inputs[i].movedim(setting("scan_input_axes", i), 0);
    entries.push_back(setting("scan_input_directions", i) != 0 ? x.flip(0) : x);
  }
  const auto step = [&](Tensors all) { return tensors_of(c.frame.run(body, values_of(all))); };
  TensorList outputs = scan_lists(step, Tensors(inputs).first(carried), entries, {});
  for (size_t i = carried; i < outputs.size(); ++i) {
    if (setting("scan_output_directions", i) != 0) outputs[i] = outputs[i].flip(0);
    outputs[i] = outputs[i].movedim(0, setting("scan_output_axes", i));
  }
  return values_of(outputs);
}

// Input `i` as a position from 0 to `last`. A negative one counts from the end of the sequence.
int64_t position_in(C c, size_t i, int64_t last) {
  const int64_t count = std::ssize(c.value(0).entries());
  const int64_t given = c.has(i) ? int64_t{c.value(i).read_size()} : last;
  const int64_t at = given < 0 ? given + count : given;
  if (at < 0 || at > last)
    fail<IndexError>("the position ", given, " is out of range for a sequence of ", count);
  return at;
}

Tensor sequence_at(C c) {
  const std::vector<Tensor>& entries = c.value(0).entries();
  return entries[position_in(c, 1, std::ssize(entries) - 1)];
}

Values sequence_insert(C c) {
  std::vector<Tensor> entries = c.value(0).entries();
  entries.insert(entries.begin() + position_in(c, 2, std::ssize(entries)), c[1]);
  return {Value::sequence(std::move(entries))};
}

Values sequence_erase(C c) {
  std::vector<Tensor> entries = c.value(0).entries();
  entries.erase(entries.begin() + position_in(c, 1, std::ssize(entries) - 1));
  return {Value::sequence(std::move(entries))};
}

Values split_to_sequence(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  if (!c.has(1))
    return {Value::sequence(c.flag("keepdims", true) ? x.split(1, axis) : x.unbind(axis))};
  const Shape sizes = c.value(1).read_sizes();
  return {Value::sequence(c.value(1).type().shape.empty() ? x.split(sizes[0], axis)
                                                          : split_with_sizes(x, sizes, axis))};
}

Tensor concat_from_sequence(C c) {
  return (c.flag("new_axis") ? stack : cat)(c.value(0).entries(), c.integer("axis"));
}

}  // namespace

std::vector<Op> control_ops() {
  return {
      {"If", 1, branch},
      {"Loop", 1, [](C c) { return Loop(c).run(); }},
      {"Scan", 9, scan_op},
      {"SequenceEmpty", 11, [](C) { return Values{Value::sequence({})}; }},
      {"SequenceConstruct", 11, [](C c) { return Values{Value::sequence(c.tensors())}; }},
      {"SequenceLength", 11, [](C c) { return Values{Value::of(c.value(0).entries().size())}; }},
      {"SequenceAt", 11, sequence_at},
      {"SequenceInsert", 11, sequence_insert},
      {"SequenceErase", 11, sequence_erase},
      {"SplitToSequence", 11, split_to_sequence},
      {"ConcatFromSequence", 11, concat_from_sequence},
      {"OptionalHasElement", 15, [](C c) { return Values{Value::of(c.has(0), DType::kBool)}; }},
      {"OptionalGetElement", 15, [](C c) { return Values{c.value(0)}; }},
  };
}

}  // namespace lamina::internal::onnx
