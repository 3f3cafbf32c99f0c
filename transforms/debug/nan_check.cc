#include "lamina/transforms/debug/nan_check.h"

#include <cmath>

#include "lamina/dispatch/level.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

constexpr size_t kMostReports = 100;

// For a scope, ops on dense tensors go straight to their kernels.
class Unobserved {
 public:
  Unobserved() : previous_(std::exchange(level_stack, {})) {}
  ~Unobserved() { level_stack = previous_; }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;

 private:
  LevelStack previous_;
};

int64_t count_where(Tensor (*test)(const Tensor&), const Tensor& x) {
  if (!has_derivative(x.dtype())) return 0;
  return sum(test(dispatch(kDetach, {x}))).item<int64_t>();
}

// Names the op that is being differentiated, if any, with the usual remedy for its NaNs.
std::string derivative_note() {
  if (differentiated_op == nullptr) return {};
  const std::string_view op = differentiated_op;
  std::string note = text("\n  in the derivative of ", op);
  if (op == "eigh" || op == "svd") {
    note +=
        ". The vectors of equal values have no derivative: use matrix_function, matrix_sqrt, "
        "matrix_log or polar_factor, which are smooth there";
  } else if (op == "sqrt" || op == "pow" || op == "asin" || op == "acos" || op == "acosh") {
    note +=
        ". Where its slope is infinite, choose a series with where(), or rewrite the function "
        "without it";
  }
  return note;
}

}  // namespace

class NanCheck::Finder final : public Observer {
 public:
  explicit Finder(const NanCheckOptions& options)
      : options_(options), previous_(std::exchange(level_stack.observer, this)) {}
  ~Finder() override { level_stack.observer = previous_; }

  void observe(const Level* level, const Call& call) override {
    if (previous_ != nullptr) previous_->observe(level, call);
  }

  void computed(const Call& call, Tensors outputs) override {
    if (previous_ != nullptr) previous_->computed(call, outputs);
    // A view computes nothing, and the op that reads it says more.
    if (call.primitive.view != nullptr || reports.size() == kMostReports) return;
    const Unobserved plain;
    for (const Tensor& output : outputs) {
      if (const int64_t count = count_where(isnan, output)) return report(call, output, count);
    }
  }

  std::vector<std::string> reports;

 private:
  void report(const Call& call, const Tensor& output, int64_t count) {
    std::string operands;
    bool given = false;
    for (const Operand& operand : call.operands) {
      if (!operands.empty()) operands += ", ";
      if (!operand.is_tensor()) {
        operands += text(operand.number());
        continue;
      }
      const Tensor& x = operand.tensor();
      const bool has_nan = count_where(isnan, x) > 0;
      given = given || has_nan;
      operands += text(x.type(), has_nan                     ? " with NaN"
                                 : count_where(isinf, x) > 0 ? " with inf"
                                                             : "");
    }
    if (given && !reports.empty()) return;
    reports.push_back(
        error_message({text(call.primitive.name, given ? " passed on" : " made", " NaN in ", count,
                            " of the ", output.numel(), " elements of ", output.type(), ", from (",
                            operands, ")", derivative_note())}));
    if (options_.throws) throw Error(reports.back());
  }

  NanCheckOptions options_;
  Observer* previous_;
};

NanCheck::NanCheck(const NanCheckOptions& options) : finder_(std::make_unique<Finder>(options)) {}

NanCheck::~NanCheck() = default;

const std::vector<std::string>& NanCheck::reports() const { return finder_->reports; }

}  // namespace lamina
