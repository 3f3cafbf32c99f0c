#include "lamina/backends/cpu/fft/tables.h"

#include <bit>
#include <cmath>
#include <map>
#include <numbers>

#include "lamina/core/base/fork.h"

namespace lamina::internal::cpu {
namespace {

constexpr size_t kMostKeptBytes = size_t{256} << 20;

template <class T>
struct KeptTables {
  std::map<std::pair<TableKind, int64_t>, Table<T>> tables;
  size_t bytes = 0;
};

struct Root {
  Root(int64_t k, int64_t n) {
    const long double angle = -2 * std::numbers::pi_v<long double> * k / n;
    re = std::cos(angle);
    im = std::sin(angle);
  }

  long double re;
  long double im;
};

}  // namespace

template <class T>
Table<T> kept_table(TableKind kind, int64_t n, absl::FunctionRef<std::vector<T>()> make) {
  KeptTables<T>& kept = lasting([] { return KeptTables<T>(); });
  std::unique_lock lock(global_mutex(Lock::kFourierTables));
  if (const auto found = kept.tables.find({kind, n}); found != kept.tables.end())
    return found->second;
  lock.unlock();
  Table<T> table = std::make_shared<const std::vector<T>>(make());
  lock.lock();
  if (kept.bytes > kMostKeptBytes) kept = {};
  if (kept.tables.emplace(std::pair(kind, n), table).second)
    kept.bytes += table->size() * sizeof(T);
  return table;
}

// Each is the product of a coarse root and a fine one, so there are only about 2 √n sines.
template <class T>
std::vector<T> roots_of_unity(int64_t n, int64_t count, absl::FunctionRef<int64_t(int64_t)> turn) {
  const int shift = static_cast<int>(std::bit_width<uint64_t>(n)) / 2;
  std::vector<Root> fine;
  std::vector<Root> coarse;
  for (int64_t k = 0; k < int64_t{1} << shift; ++k) fine.emplace_back(k, n);
  for (int64_t k = 0; k < n; k += std::ssize(fine)) coarse.emplace_back(k, n);
  std::vector<T> pairs(2 * count);
  for (int64_t k = 0; k < count; ++k) {
    const int64_t at = turn(k);
    const Root& a = coarse[at >> shift];
    const Root& b = fine[at & (fine.size() - 1)];
    pairs[2 * k] = 4 * at == n || 4 * at == 3 * n ? 0 : static_cast<T>(a.re * b.re - a.im * b.im);
    pairs[2 * k + 1] = 2 * at == n ? 0 : static_cast<T>(a.re * b.im + a.im * b.re);
  }
  return pairs;
}

template Table<float> kept_table(TableKind, int64_t, absl::FunctionRef<std::vector<float>()>);
template Table<double> kept_table(TableKind, int64_t, absl::FunctionRef<std::vector<double>()>);
template std::vector<float> roots_of_unity(int64_t, int64_t, absl::FunctionRef<int64_t(int64_t)>);
template std::vector<double> roots_of_unity(int64_t, int64_t, absl::FunctionRef<int64_t(int64_t)>);

}  // namespace lamina::internal::cpu
