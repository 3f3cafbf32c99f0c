// The two-loop recursion and the line search follow Nocedal and Wright, Numerical Optimization,
// algorithms 7.4, 3.5 and 3.6.
#include "lamina/nn/lbfgs.h"

#include "lamina/nn/checks.h"
#include "lamina/ops/complex.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::optim {
namespace {

using internal::fail;
using internal::ModuleContents;

constexpr const char* kStep = "LBFGS::step";

double inner(const Tensor& a, const Tensor& b) {
  const auto plain = a.dot(b).item<double>();
  // Products of float32 numbers may leave its range, and never that of float64.
  const bool is_safe = std::isfinite(plain) && std::abs(plain) > 0x1p-80;
  return is_safe ? plain : a.to(DType::kFloat64).dot(b.to(DType::kFloat64)).item<double>();
}
double largest(const Tensor& x) { return x.abs().max().item<double>(); }

// The distinct parameters as one vector, of at least 32 bits.
class Flat {
 public:
  explicit Flat(const ModuleContents& module) : module_(module), first_(module.first_places()) {
    for (size_t i = 0; i < first_.size(); ++i) {
      if (!module.items[i].is_parameter() || first_[i] != i) continue;
      places_.push_back(i);
      if (parameter(i).dtype() == DType::kFloat64) type_.dtype = DType::kFloat64;
      type_.device = parameter(i).device();
      type_.shape[0] += parameter(i).numel();
    }
  }

  const TensorType& type() const { return type_; }

  Tensor read() const {
    std::vector<Tensor> values(first_.size());
    for (const size_t i : places_) values[i] = parameter(i);
    return gather(values);
  }

  // Flattens one tensor per item into a vector. Undefined tensors count as zeros.
  Tensor gather(const std::vector<Tensor>& values) const {
    Tensor flat = zeros(type_.shape, {type_.dtype, type_.device});
    std::vector<Tensor> parts(first_.size());
    for_each_part(flat, [&](size_t i, const Tensor& part) { parts[i] = part; });
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].defined() && parts[first_[i]].defined())
        parts[first_[i]] += internal::real_view(values[i].detach());
    }
    return flat;
  }

  void write(const Tensor& flat) const {
    for_each_part(flat, [&](size_t i, const Tensor& part) { parameter(i).detach().copy_(part); });
  }

 private:
  Tensor parameter(size_t i) const { return internal::real_view(*module_.items[i].slot); }

  void for_each_part(const Tensor& flat, absl::FunctionRef<void(size_t, const Tensor&)> f) const {
    SymInt start = 0;
    for (const size_t i : places_) {
      f(i, flat.narrow(0, start, parameter(i).numel()).view(parameter(i).shape()));
      start += parameter(i).numel();
    }
  }

  const ModuleContents& module_;
  std::vector<size_t> first_;
  std::vector<size_t> places_;
  TensorType type_ = {{0}};
};

// The optimiser's ring buffer of (step, gradient change) pairs: its model of the inverse Hessian.
class Curvature {
 public:
  explicit Curvature(const LBFGS& state)
      : state_(state), size_(state.moves.size(0)), count_(state.pair_count.item<int64_t>()) {
    if (count_ < 0) fail(kStep, ": the state is damaged: its pair_count is ", count_);
    products_.resize(size_);
    for (int64_t row = 0; row < std::min(count_, size_); ++row) measure(row);
  }

  bool empty() const { return count_ == 0; }
  void clear() { state_.pair_count.fill_(count_ = 0); }

  // A pair that shows no upward curvature would make the model indefinite, and is dropped.
  void add(const Tensor& move, const Tensor& change) {
    const double lengths = std::sqrt(inner(move, move)) * std::sqrt(inner(change, change));
    if (!(inner(move, change) > 1e-10 * lengths && lengths > 0)) return;
    const int64_t row = count_ % size_;
    state_.moves[row] = move;
    state_.changes[row] = change;
    measure(row);
    state_.pair_count.fill_(++count_);
  }

  Tensor descent(const Tensor& gradient) const {
    Tensor direction = -gradient;
    if (empty()) return direction;
    const int64_t oldest = std::max<int64_t>(count_ - size_, 0);
    std::vector<double> shares(size_);
    for (int64_t k = count_ - 1; k >= oldest; --k) {
      const int64_t row = k % size_;
      shares[row] = inner(state_.moves[row], direction) / products_[row];
      direction.sub_(state_.changes[row], shares[row]);
    }
    const int64_t newest = (count_ - 1) % size_;
    direction *= products_[newest] / inner(state_.changes[newest], state_.changes[newest]);
    for (int64_t k = oldest; k < count_; ++k) {
      const int64_t row = k % size_;
      const double share = inner(state_.changes[row], direction) / products_[row];
      direction.add_(state_.moves[row], shares[row] - share);
    }
    return direction;
  }

 private:
  void measure(int64_t row) { products_[row] = inner(state_.moves[row], state_.changes[row]); }

  const LBFGS& state_;
  int64_t size_;
  int64_t count_;
  std::vector<double> products_;
};

// A point at `length` along a line.
struct Trial {
  double length;
  double loss;
  double slope;
  Tensor gradient;
};

// The minimum of the cubic through two trials, kept within bounds, or else the bounds' middle.
double interpolate(const Trial& a, const Trial& b, double least, double most) {
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.length - b.length);
  const double root =
      std::copysign(std::sqrt(bend * bend - a.slope * b.slope), b.length - a.length);
  const double best =
      b.length - (b.length - a.length) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  return std::isfinite(best) ? std::clamp(best, least, most) : (least + most) / 2;
}

// A point that meets the strong Wolfe conditions, or else the best that was seen, which may be
// `start`. A loss that is not finite counts as too high.
Trial line_search(absl::FunctionRef<Trial(double)> at, const Trial& start, double length,
                  double resolution) {
  constexpr double kDecrease = 1e-4;
  constexpr double kCurvature = 0.9;
  constexpr int kMostTrials = 25;
  Trial best = start;
  Trial before = start;
  // The far end of the bracket: once it is set, a minimum lies between it and `best`.
  std::optional<Trial> beyond;
  for (int count = 0; count < kMostTrials; ++count) {
    Trial trial = at(length);
    if (!std::isfinite(trial.loss + trial.slope) || trial.loss >= best.loss ||
        trial.loss > start.loss + kDecrease * length * start.slope) {
      beyond = std::move(trial);
    } else {
      if (std::abs(trial.slope) <= -kCurvature * start.slope) return trial;
      if (trial.slope * (beyond ? beyond->length - best.length : 1) >= 0) beyond = best;
      before = std::exchange(best, std::move(trial));
    }
    if (!beyond) {
      length = interpolate(before, best, length + 0.01 * (length - before.length), 10 * length);
      continue;
    }
    const auto [near, far] = std::minmax(best.length, beyond->length);
    if (far - near < resolution) break;
    length = interpolate(best, *beyond, near + 0.1 * (far - near), far - 0.1 * (far - near));
  }
  return best;
}

}  // namespace

void LBFGS::start(const ModuleContents& module) {
  internal::require_positive("LBFGS", "lr", options.lr);
  internal::require_at_least("LBFGS", "max_iter", options.max_iter, 1);
  internal::require_at_least("LBFGS", "max_eval", options.max_eval.value_or(1), 1);
  internal::require_at_least("LBFGS", "tolerance_grad", options.tolerance_grad);
  internal::require_at_least("LBFGS", "tolerance_change", options.tolerance_change);
  internal::require_at_least("LBFGS", "history_size", options.history_size, 1);
  if (options.line_search_fn && *options.line_search_fn != "strong_wolfe") {
    fail(R"(LBFGS: line_search_fn must be "strong_wolfe" or std::nullopt, and is ")",
         *options.line_search_fn, "\"");
  }
  const TensorType type = Flat(module).type();
  if (type.shape[0] == 0) fail("LBFGS: the module has no parameters");
  for (nn::Buffer* count : {&n_iter, &func_evals, &pair_count}) *count = zeros({}, DType::kInt64);
  last_move = zeros(type.shape, {type.dtype, type.device});
  last_gradient = zeros_like(last_move);
  moves = zeros({options.history_size, type.shape[0]}, last_move.options());
  changes = zeros_like(moves);
}

Tensor LBFGS::flat_gradient(const ModuleContents& module, const ModuleContents& gradient) {
  return Flat(module).gather(internal::matched_gradients(kStep, module, gradient));
}

LBFGS::Evaluation LBFGS::after_backward(const ModuleContents& module,
                                        absl::FunctionRef<Tensor()> closure) {
  internal::clear_grads(module);
  const Tensor loss = closure();
  const std::vector<Tensor> slopes = internal::accumulated_gradients(module);
  if (std::none_of(slopes.begin(), slopes.end(), [](const Tensor& x) { return x.defined(); })) {
    fail(kStep, ": the closure gave no gradient.\n  Call backward(), or return {loss, gradient}.");
  }
  return {loss, Flat(module).gather(slopes)};
}

Tensor LBFGS::minimise(const ModuleContents& module,
                       absl::FunctionRef<Evaluation()> evaluate) const {
  const Flat flat(module);
  if (!last_move.defined()) fail(kStep, ": the optimiser was made with no module");
  if (flat.type() != last_move.type()) {
    fail(kStep, ": the optimiser was made for parameters that form ", last_move.type(),
         ", and the module's form ", flat.type());
  }
  Curvature curvature(*this);
  const int64_t most_calls = options.max_eval.value_or(options.max_iter + options.max_iter / 4);
  int64_t calls = 0;
  const auto counted = [&] {
    ++calls;
    func_evals += 1;
    return evaluate();
  };

  const Evaluation first = counted();
  Trial here = {0, first.loss.item<double>(), 0, first.gradient};
  if (!std::isfinite(here.loss) || !std::isfinite(largest(here.gradient))) {
    fail(kStep, ": the loss, ", here.loss, ", or its gradient is not finite at the start");
  }
  Tensor x = flat.read();
  for (int64_t iteration = 1; largest(here.gradient) > options.tolerance_grad; ++iteration) {
    curvature.add(last_move, here.gradient - last_gradient);
    last_move.zero_();
    const Tensor direction = curvature.descent(here.gradient);
    here.length = 0;
    here.slope = inner(here.gradient, direction);
    if (!(here.slope < 0)) {
      curvature.clear();
      break;
    }
    const auto at = [&](double length) -> Trial {
      flat.write(x + direction * length);
      try {
        const auto [loss, gradient] = counted();
        return {length, loss.item<double>(), inner(gradient, direction), gradient};
      } catch (...) {
        flat.write(x);
        throw;
      }
    };
    // With no curvature known, the gradient's size says nothing of how far to go.
    const double caution = curvature.empty() ? 1 / here.gradient.abs().sum().item<double>() : 1;
    const double length = options.lr * std::min(caution, 1.0);
    const double resolution = options.tolerance_change / largest(direction);
    const Trial next =
        options.line_search_fn ? line_search(at, here, length, resolution) : at(length);

    last_move.copy_(direction * next.length);
    last_gradient.copy_(here.gradient);
    x = x + last_move;
    flat.write(x);
    n_iter += 1;
    // If the line search made no progress, the next step() starts with no curvature history.
    if (next.length == 0) curvature.clear();
    if (iteration == options.max_iter || calls >= most_calls || next.length <= resolution ||
        !(std::abs(next.loss - here.loss) >= options.tolerance_change)) {
      break;
    }
    here = next;
  }
  return first.loss.detach();
}

}  // namespace lamina::optim
