#include "lamina/solvers/factors/factors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/object_mutex.h"
#include "lamina/solvers/factors/system.h"
#include "lamina/transforms/custom/custom_op.h"

namespace lamina::internal::solvers {
namespace {

constexpr size_t kKeptSystems = 4;

template <class T>
bool has_same_bits(const std::vector<T>& kept, absl::Span<const T> given) {
  return kept.size() == given.size() &&
         (kept.empty() || std::memcmp(kept.data(), given.data(), kept.size() * sizeof(T)) == 0);
}

// One system of a call. `diagonal` is empty unless it is the normal equations.
struct Given {
  System::Indices rows;
  System::Indices columns;
  System::Numbers values;
  System::Numbers diagonal;
  System::Numbers b;
};

class KeptSystem {
 public:
  explicit KeptSystem(const Given& given)
      : unknowns_(given.b.size()),
        is_normal_(!given.diagonal.empty()),
        rows_(given.rows.begin(), given.rows.end()),
        columns_(given.columns.begin(), given.columns.end()),
        system_((is_normal_ ? System::normal : System::square)(std::ssize(given.b), given.rows,
                                                               given.columns)) {}

  bool serves(const Given& given) const {
    return unknowns_ == given.b.size() && is_normal_ != given.diagonal.empty() &&
           has_same_bits(rows_, given.rows) && has_same_bits(columns_, given.columns);
  }

  void solve(const Given& given, double* x) {
    if (!has_same_bits(values_, given.values) || !has_same_bits(diagonal_, given.diagonal)) {
      has_factors_ = system_->factorise(given.values, given.diagonal);
      values_.assign(given.values.begin(), given.values.end());
      diagonal_.assign(given.diagonal.begin(), given.diagonal.end());
    }
    has_factors_ ? system_->solve(given.b, x) : static_cast<void>(std::fill_n(x, unknowns_, NAN));
  }

 private:
  size_t unknowns_;
  bool is_normal_;
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  std::unique_ptr<System> system_;
  std::vector<double> values_;
  std::vector<double> diagonal_;
  bool has_factors_ = false;
};

struct Shelf {
  ObjectMutex mutex;
  std::list<KeptSystem> systems;
};

// A system is off the shelf while it is in use, so threads never share one.
void solve_one(const Given& given, double* x) {
  Shelf& shelf = lasting([] { return Shelf(); });
  std::list<KeptSystem> own;
  {
    const std::lock_guard lock(shelf.mutex);
    const auto found = std::ranges::find_if(
        shelf.systems, [&](const KeptSystem& kept) { return kept.serves(given); });
    if (found != shelf.systems.end()) own.splice(own.end(), shelf.systems, found);
  }
  if (own.empty()) own.emplace_back(given);
  own.front().solve(given, x);
  const std::lock_guard lock(shelf.mutex);
  shelf.systems.splice(shelf.systems.begin(), own);
  if (shelf.systems.size() > kKeptSystems) shelf.systems.pop_back();
}

template <class T>
absl::Span<const T> line(const Tensor& x, int64_t i) {
  const int64_t length = x.size(-1);
  return {x.data_ptr<const T>() + i * length, static_cast<size_t>(length)};
}

void solve_each(const std::vector<Tensor>& in, const std::vector<Tensor>& out) {
  const int64_t n = out[0].size(-1);
  for (int64_t i = 0; i * n < out[0].numel(); ++i) {
    const System::Numbers diagonal = in.size() == 5 ? line<double>(in[4], i) : System::Numbers();
    solve_one({line<int64_t>(in[0], i), line<int64_t>(in[1], i), line<double>(in[2], i), diagonal,
               line<double>(in[3], i)},
              out[0].data_ptr<double>() + i * n);
  }
}

// The inputs are the rows, the columns, the values, b, and perhaps the diagonal.
Tensor solved(std::vector<Tensor> inputs) {
  const CustomOp& op = lasting([] {
    return CustomOp(
        {.name = "sparse_solve",
         .shape = [](const std::vector<TensorType>& types) { return std::vector{types[3]}; },
         .kernel = solve_each,
         .batch = [](const CustomOp& self, const std::vector<Tensor>& in) { return self(in); }});
  });
  const TensorOptions options = inputs[3].options();
  for (Tensor& x : inputs)
    x = x.to({x.is_floating_point() ? DType::kFloat64 : x.dtype(), Device::cpu()});
  return op(inputs)[0].to(options);
}

}  // namespace

Tensor sparse_solve(const Tensor& rows, const Tensor& columns, const Tensor& values,
                    const Tensor& b) {
  return solved({rows, columns, values, b});
}

Tensor sparse_normal_solve(const Tensor& rows, const Tensor& columns, const Tensor& values,
                           const Tensor& diagonal, const Tensor& b) {
  return solved({rows, columns, values, b, diagonal});
}

}  // namespace lamina::internal::solvers
