#include "lamina/sparse/derivative.h"

#include <algorithm>

#include "lamina/dispatch/level.h"
#include "lamina/sparse/analysis.h"
#include "lamina/sparse/problem.h"

namespace lamina::internal::sparse {
namespace {

// With its mirror image, a pattern must still fit the indices of an Eigen::SparseMatrix.
constexpr int64_t kMostNonzeros = 1'000'000'000;

}  // namespace

struct Derivative::State {
  std::shared_ptr<const Problem> problem;
  std::shared_ptr<const Passes> passes;
  std::vector<Assumption> assumptions;
  bool holds_in_reverse;
  // If there is one, it runs in the place of the passes.
  std::shared_ptr<const TermSum> by_terms;
};

Derivative::Derivative(Settings settings) : settings_(std::move(settings)) {
  const char* op = settings_.op();
  if (settings_.max_nonzeros < 0 || settings_.max_nonzeros > kMostNonzeros) {
    fail(op, ": max_nonzeros must lie in [0, ", kMostNonzeros, "], and is ",
         settings_.max_nonzeros);
  }
  if (settings_.pattern && settings_.pattern->size() > settings_.max_nonzeros) {
    fail(op, ": the given pattern has more than max_nonzeros = ", settings_.max_nonzeros,
         " entries");
  }
  if (settings_.chunk_size && *settings_.chunk_size < 1) {
    fail(op, ": chunk_size must be positive, and is ", *settings_.chunk_size);
  }
}

std::shared_ptr<const Derivative::State> Derivative::latest(bool must_exist) const {
  const std::lock_guard lock(mutex_);
  if (must_exist && state_ == nullptr) {
    fail(settings_.op(), ": there is no pattern before the first call, which gives the shapes");
  }
  return state_;
}

std::shared_ptr<const Pattern> Derivative::columns() const {
  return latest(true)->passes->columns();
}

int64_t Derivative::passes() const {
  const std::shared_ptr<const State> state = latest(true);
  return state->by_terms ? state->by_terms->passes() : state->passes->count();
}

std::shared_ptr<const Problem> Derivative::find_problem(const std::shared_ptr<const Problem>& known,
                                                        Tensors inputs, const Counts& per_argument,
                                                        Body body, TensorList& sources) {
  const auto make = [&](std::optional<Recording> recording) {
    return std::make_shared<const Problem>(settings_, std::move(recording), inputs, per_argument,
                                           body);
  };
  const bool alike = known != nullptr && known->takes(inputs, per_argument);
  if (!alike || known->recording()) {
    try {
      for (std::string broken_guard;;) {
        HostRun run(settings_.op(), graphs(), inputs, body, broken_guard);
        sources = run.call.run.sources;
        if (alike && known->recording()->serves(run)) return known;
        try {
          return make(Recording(run));
        } catch (const SizeCheckError& error) {
          if (!std::exchange(broken_guard, error.what()).empty()) throw;
        }
      }
    } catch (const TraceError& error) {
      if (!settings_.pattern) {
        throw TraceError(text(error.what(), "\n  Or give ", settings_.op(),
                              " the `pattern`, so that it needs no graph."));
      }
    }
  }
  sources.clear();
  for (const Tensor& x : inputs) sources.push_back(untracked(x));
  return alike && !known->recording() ? known : make(std::nullopt);
}

// Only the latest graph has passes, so there is no use in keeping many.
std::shared_ptr<GraphCache> Derivative::graphs() {
  constexpr size_t kMostKept = 16;
  const std::lock_guard lock(mutex_);
  if (graphs_ == nullptr || graphs_->size() > kMostKept) {
    graphs_ =
        std::make_shared<GraphCache>(settings_.op(), CompileOptions{.recompile_limit = INT32_MAX},
                                     /*plans=*/false);
  }
  return graphs_;
}

// No lock is held while the user's code runs, so two threads may do the same work.
Derivative::Matrix Derivative::evaluate(Tensors inputs, const Counts& per_argument, Body body) {
  const char* op = settings_.op();
  for (const Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    if (level->detaches()) continue;
    fail<TraceError>(op, ": a sparse matrix holds plain numbers, so it cannot be made inside ",
                     level->transform(), ".\n  Put the transform inside the function.");
  }
  const Suspend outside(nullptr);
  std::shared_ptr<const State> state = latest(false);
  TensorList sources;
  const std::shared_ptr<const Problem> problem =
      find_problem(state ? state->problem : nullptr, inputs, per_argument, body, sources);
  if (state && state->problem != problem) state = nullptr;

  const auto holds = [&](const Assumption& assumption) { return assumption.holds(sources); };
  const bool fresh =
      !state || !std::all_of(state->assumptions.begin(), state->assumptions.end(), holds);
  if (fresh) {
    Finding finding = problem->find_pattern(sources);
    // A pattern that covers the new one is kept, so that a solver's symbolic analysis stays valid.
    const bool serves = state && state->holds_in_reverse == finding.holds_in_reverse &&
                        covers(*state->passes->columns(), finding.columns);
    const std::shared_ptr<const Passes> passes =
        serves ? state->passes
               : std::make_shared<const Passes>(problem->plan(
                     std::move(finding.columns), finding.holds_in_reverse, sources, body));
    std::shared_ptr<const TermSum> by_terms =
        problem->plan_by_terms(*passes, finding.assumptions, sources);
    state = std::make_shared<const State>(State{problem, passes, std::move(finding.assumptions),
                                                finding.holds_in_reverse, std::move(by_terms)});
  }
  const auto sweep = [&](bool reverse, const Tensor& seeds) {
    return problem->sweep(sources, body, reverse, seeds);
  };
  Matrix matrix = {state->passes->columns()};
  if (const std::shared_ptr<const TermSum>& sum = state->by_terms) {
    matrix.write = [sum, parts = sum->run(sources)](double* entries) {
      sum->add_up(parts, entries);
    };
  } else {
    matrix.write = [values = state->passes->run(op, sweep)](double* entries) {
      std::copy_n(values.data_ptr<const double>(), int64_t{values.numel()}, entries);
    };
  }
  if (fresh) {
    const std::lock_guard lock(mutex_);
    state_.swap(state);
  }
  return matrix;
}

}  // namespace lamina::internal::sparse
