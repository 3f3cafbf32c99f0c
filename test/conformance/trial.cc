#include "lamina/test/conformance/trial.h"

#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lamina/lamina.h"
#include "lamina/test/conformance/inputs.h"

namespace lamina::conformance {
namespace {

using Run = std::function<Values()>;

Values own_inputs(const Trial& trial) { return fresh(trial.examples.front()); }
Values other_inputs(const Trial& trial) { return fresh(trial.examples.back()); }

void expect_error(const ExpectedError& expected, const Run& run) {
  try {
    run();
  } catch (const Error& error) {
    if (first_line(error) == expected.first_line) return;
    throw Failure(absl::StrCat("threw \"", first_line(error), "\", but eagerly \"",
                               expected.first_line, "\""));
  }
  throw Failure("did not throw");
}

void expect_answer(const Trial& trial, const Run& run) {
  if (trial.error) return expect_error(*trial.error, run);
  expect_close(run(), trial.expected, trial.scale, trial.answer_error);
}

// Where a shape depends on data, the run that `check` makes may be refused instead.
template <class Refusal>
void allow_refusal(const std::optional<DataDependence>& dependence,
                   const std::function<void()>& check) {
  try {
    check();
  } catch (const Refusal& error) {
    if (!dependence) throw;
    if (absl::StrContains(error.what(), dependence->way_out)) return;
    throw Failure(
        absl::StrCat("the refusal does not name ", dependence->way_out, ": ", error.what()));
  }
}

// Tracing on other values than those replayed shows up any that the graph took for constants.
void check_trace(const Trial& trial, TraceMode mode) {
  const Run run = [&] {
    return make_fx(trial.function, {.mode = mode})(other_inputs(trial))(own_inputs(trial));
  };
  allow_refusal<TraceError>(trial.data_dependence, [&] { expect_answer(trial, run); });
}

// A graph may refuse other sizes, by a guard. Otherwise it does what the function does, and throws
// if that throws.
void check_resized(const Trial& trial, const ListFunction& graph, const Values& inputs) {
  std::optional<Values> expected;
  try {
    expected = trial.function(fresh(inputs));
  } catch (const std::runtime_error&) {
    // Or a Failure: an op such as `chunk` may give fewer results than the steps refer to.
    expected.reset();
  }
  Values actual;
  try {
    actual = graph(fresh(inputs));
  } catch (const Error& error) {
    if (!expected) return;
    if (!absl::StrContains(error.what(), "Trace again")) throw;
    if (trial.replays != nullptr) trial.replays->refused.push_back(first_line(error));
    return;
  }
  if (!expected) throw Failure("did not throw");
  expect_close(actual, *expected, trial.scale);
  if (trial.replays != nullptr) ++trial.replays->served;
}

// Each example's inputs, of which only those in `mapped` differ from the first's.
std::vector<Values> examples_for(const Trial& trial, const std::set<size_t>& mapped) {
  std::vector<Values> examples(trial.examples.size(), trial.examples.front());
  for (size_t e = 0; e < examples.size(); ++e) {
    for (const size_t i : mapped) examples[e][i] = trial.examples[e][i];
  }
  return examples;
}

Tensor stack_column(const std::vector<Values>& rows, size_t column, int64_t dim) {
  Values pieces;
  for (const Values& row : rows) pieces.push_back(row[column]);
  return stack(pieces, dim);
}

Values run_mapped(const Trial& trial, const std::set<size_t>& mapped, int64_t dim) {
  Values batches;
  for (const size_t i : mapped) batches.push_back(stack_column(trial.examples, i, dim));
  const auto example = [&](const Values& own, const Values& shared) {
    Values inputs;
    size_t next = 0;
    for (size_t i = 0; i < shared.size(); ++i) {
      inputs.push_back(mapped.contains(i) ? own[next++] : shared[i]);
    }
    return trial.function(inputs);
  };
  return vmap(example, {.in_dims = {dim, std::nullopt}, .out_dims = {dim}})(batches,
                                                                            own_inputs(trial));
}

bool decides_a_shape(const Trial& trial, const std::set<size_t>& mapped) {
  if (!trial.data_dependence) return false;
  for (const size_t i : mapped) {
    if (trial.data_dependence->inputs.contains(i)) return true;
  }
  return false;
}

void check_mapped(const Trial& trial, const std::set<size_t>& mapped) {
  const auto dependence = decides_a_shape(trial, mapped) ? trial.data_dependence : std::nullopt;
  std::vector<Values> loop;
  if (!trial.error) {
    for (const Values& example : examples_for(trial, mapped)) {
      loop.push_back(trial.function(fresh(example)));
    }
  }
  for (const int64_t dim : {0, -1}) {
    const Run run = [&] { return run_mapped(trial, mapped, dim); };
    try {
      if (trial.error) {
        expect_error(*trial.error, run);
        continue;
      }
      allow_refusal<Error>(dependence, [&] {
        const Values results = run();
        Values stacked;
        for (size_t i = 0; i < loop[0].size(); ++i) stacked.push_back(stack_column(loop, i, dim));
        expect_close(results, stacked, trial.scale);
      });
    } catch (const std::exception& error) {
      throw Failure(absl::StrCat("mapping inputs {", absl::StrJoin(mapped, ", "), "} on dim ", dim,
                                 ": ", error.what()));
    }
  }
}

}  // namespace

std::string first_line(const std::exception& error) {
  const std::string message = error.what();
  return message.substr(0, message.find('\n'));
}

void check_eager(const Trial& trial) {
  expect_answer(trial, [&] { return trial.function(own_inputs(trial)); });
}

void check_functionalize(const Trial& trial) {
  expect_answer(trial, [&] { return functionalize(trial.function)(own_inputs(trial)); });
}

void check_real_trace(const Trial& trial) { check_trace(trial, TraceMode::kReal); }

void check_fake_trace(const Trial& trial) { check_trace(trial, TraceMode::kFake); }

void check_symbolic_trace(const Trial& trial) {
  const auto trace = make_fx(trial.function, {.mode = TraceMode::kSymbolic});
  ListFunction graph;
  expect_answer(trial, [&] {
    graph = trace(other_inputs(trial));
    try {
      return graph(own_inputs(trial));
    } catch (const Error& error) {
      // Other values may give other counts, which a guard can tell apart.
      if (!trial.data_dependence || !absl::StrContains(error.what(), "Trace again")) throw;
    }
    graph = trace(own_inputs(trial));
    return graph(own_inputs(trial));
  });
  for (const Values& inputs : trial.resized) {
    try {
      check_resized(trial, graph, inputs);
    } catch (const std::exception& error) {
      std::ostringstream message;
      message << "replayed on";
      for (const Tensor& input : inputs) message << ' ' << input.type();
      throw Failure(absl::StrCat(message.str(), ": ", error.what()));
    }
  }
}

void check_compile(const Trial& trial) {
  const auto compiled = compile(trial.function, {.fullgraph = true});
  if (trial.error) {
    expect_error(*trial.error, [&] { return compiled(own_inputs(trial)); });
  } else {
    expect_close(compiled(other_inputs(trial)), trial.function(other_inputs(trial)), trial.scale);
  }
  expect_answer(trial, [&] { return compiled(own_inputs(trial)); });
  // Only a guard on a size that depends on data may tell the two calls apart.
  if (!trial.error && !trial.data_dependence && compiled.stats().compilations != 1) {
    throw Failure(absl::StrCat("two calls compiled ", compiled.stats().compilations, " times"));
  }
}

void check_fake(const Trial& trial) {
  const Run run = [&] {
    const FakeMode mode;
    Values inputs;
    for (const Tensor& input : trial.examples.front()) {
      inputs.push_back(empty(input.shape(), input.options()));
    }
    return trial.function(inputs);
  };
  if (!trial.error) {
    allow_refusal<Error>(trial.data_dependence, [&] { expect_same_types(run(), trial.expected); });
  } else if (!trial.error->depends_on_data) {
    expect_error(*trial.error, run);
  }
}

void check_vmap(const Trial& trial) {
  std::set<size_t> all;
  for (size_t i = 0; i < trial.examples.front().size(); ++i) {
    check_mapped(trial, {i});
    all.insert(i);
  }
  if (all.size() > 1) check_mapped(trial, all);
}

}  // namespace lamina::conformance
