// The kernels of attention. They share tiles among the threads, and compute again, one query at a
// time, whatever the tiles have left infinite or NaN.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backends/cpu/arrays/loop_nest.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/attention_loops.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/ops/nn/primitives.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
const AttentionLoops<T>& attention_loops() {
  if constexpr (std::is_same_v<T, float>) {
    return *all_loops().attention32;
  } else {
    return *all_loops().attention64;
  }
}

template <class T>
int64_t blocks_in(int64_t count) {
  return (count + kAttentionBlock<T> - 1) / kAttentionBlock<T>;
}

template <class T>
T at(const MatrixRef<T>& x, int64_t row, int64_t column) {
  return x.data[row * x.row_stride + column * x.column_stride];
}

template <class T>
T sum_of(const T* values, int64_t count) {
  T total = 0;
  if (count > 0) loops<T>().reduce[formulas::Add::kPosition](&total, values, 1, 0, count, 1);
  return total;
}

// It may also be false for values so large that their sum overflows.
template <class T>
bool all_finite(const T* values, int64_t count) {
  return std::isfinite(sum_of(values, count));
}

// The matrices of a call's batch, by their row-major position in it.
template <class T>
class Batch {
 public:
  explicit Batch(const KernelCall& call) : call_(call), query_(call.input()) {}

  int64_t count() const { return product(subshape(query_.type.shape, 0, -2)); }

  template <class Element = T>
  MatrixRef<Element> matrix(size_t input, int64_t position) const {
    const Dense& x = call_.input(input);
    int64_t offset = 0;
    for (int64_t back = 2; back < x.dim(); ++back) {
      const int64_t size = query_.size(x.dim() - 1 - back);
      offset += position % size * broadcast_stride(x, back);
      position /= size;
    }
    return {x.data<Element>() + offset, broadcast_stride(x, 1), broadcast_stride(x, 0)};
  }

  Head<T> head(int64_t position) const {
    const auto& attributes = call_.get<AttentionAttributes>();
    const int64_t last = query_.dim() - 1;
    Head<T> head = {.queries = query_.size(last - 1),
                    .keys = call_.input(1).size(last - 1),
                    .width = query_.size(last),
                    .value_width = call_.input(2).size(last),
                    .query = matrix(0, position),
                    .key = matrix(1, position),
                    .value = matrix(2, position),
                    .causal = attributes.causal};
    if (attributes.masked && call_.input(3).dtype() == DType::kBool) {
      head.sees = matrix<uint8_t>(3, position);
    } else if (attributes.masked) {
      head.bias = matrix(3, position);
    }
    if (!attributes.drops()) return head;
    const Dense& seeds = call_.input(attributes.input_count() - 1);
    const int64_t per_draw = count() / (seeds.numel / 2);
    const uint64_t* seed = seeds.data<uint64_t>();
    for (int64_t d = seeds.dim() - 2, draw = position / per_draw; d >= 0; draw /= seeds.size(d--))
      seed += draw % seeds.size(d) * seeds.stride(d);
    head.dropout = {.below = static_cast<uint64_t>(attributes.dropped_below()),
                    .bits = AttentionAttributes::kChanceBits,
                    .seed = seed[0],
                    .counter = seed[broadcast_stride(seeds, 0)],
                    .first = position % per_draw * head.queries * head.keys,
                    .gain = static_cast<T>(attributes.gain())};
    return head;
  }

 private:
  const KernelCall& call_;
  const Dense& query_;
};

// ---- One query at a time.

template <class T>
T scale(T a, T b) {
  return formulas::Scale::of(formulas::PlainOperations(), a, b);
}

template <class T>
bool sees(const Head<T>& head, int64_t i, int64_t j) {
  return (!head.causal || j <= i) && (head.sees.data == nullptr || at(head.sees, i, j) != 0) &&
         (head.bias.data == nullptr || at(head.bias, i, j) != -kInfinity<T>);
}

template <class T>
bool sees_any(const Head<T>& head, int64_t i) {
  for (int64_t j = 0; j < head.keys; ++j) {
    if (sees(head, i, j)) return true;
  }
  return false;
}

template <class T>
class Query {
 public:
  Query(const Head<T>& head, int64_t i)
      : head_(head),
        i_(i),
        count_(head.causal ? std::min(head.keys, i + 1) : head.keys),
        memory_(2 * count_) {
    dot_with_each(weights_, head.query, head.key, head.width);
    T shift = std::numeric_limits<T>::lowest();
    for (int64_t j = 0; j < count_; ++j) {
      if (head.bias.data != nullptr) weights_[j] += at(head.bias, i, j);
      if (!sees(head, i, j)) weights_[j] = -kInfinity<T>;
      shift = std::max(shift, weights_[j]);
    }
    // An infinite score takes all the weight.
    for (int64_t j = 0; j < count_; ++j)
      weights_[j] = weights_[j] == kInfinity<T> ? 0 : weights_[j] - shift;
    const Source exponents = {weights_, false, 0};
    loops<T>().map[formulas::Exp::kPosition](weights_, &exponents, 1, count_);
    if (const T total = sum_of(weights_, count_); total > 0) {
      for (int64_t j = 0; j < count_; ++j) weights_[j] /= total;
    } else {
      for (int64_t j = 0; j < count_; ++j)
        weights_[j] = sees(head, i, j) ? std::numeric_limits<T>::quiet_NaN() : 0;
    }
    if (head.dropout.below != 0) {
      attention_loops<T>().dropout_factors(head, i, 0, count_, kept_);
    } else {
      std::fill_n(kept_, count_, T{1});
    }
  }

  // Fills the query's row of the head's outputs. Its scores were not rounded as a tile's are, so it
  // gives no normalisers.
  void attend(T* outputs, T* normalisers) && {
    normalisers[2 * i_] = 0;
    normalisers[2 * i_ + 1] = kInfinity<T>;
    const int64_t width = head_.value_width;
    T* const output = outputs + i_ * width;
    std::transform(weights_, weights_ + count_, kept_, weights_, scale<T>);
    gemm(1, width, count_, {weights_, 0, 1}, head_.value, output, width);
    const bool hides = head_.causal || head_.sees.data != nullptr || head_.bias.data != nullptr;
    if (!hides || all_finite(output, width)) return;
    std::fill_n(output, width, T{0});
    for (int64_t j = 0; j < count_; ++j) add_row(output, width, weights_[j], head_.value, j);
  }

  // Adds this query's terms.
  void pull_back(const HeadPullback<T>& to) const {
    const Scratch<T> changes(count_);
    dot_with_each(changes.data(), to.cotangent, head_.value, head_.value_width);
    T mean = 0;
    for (int64_t j = 0; j < count_; ++j) {
      T& change = changes.data()[j];
      if (std::isnan(change)) {
        change = 0;
        for (int64_t c = 0; c < head_.value_width && weights_[j] != 0; ++c)
          change += scale(at(to.cotangent, i_, c), at(head_.value, j, c));
      }
      change = scale(change, kept_[j]);
      mean += scale(change, weights_[j]);
    }
    const int64_t width = head_.width;
    for (int64_t j = 0; j < count_; ++j) {
      const T change = scale(changes.data()[j] - mean, weights_[j]);
      if (to.mask != nullptr) to.mask[i_ * to.mask_row_stride + j] += change;
      if (to.query != nullptr) add_row(to.query + i_ * width, width, change, head_.key, j);
      if (to.key != nullptr) add_row(to.key + j * width, width, change, head_.query, i_);
      if (to.value != nullptr) {
        add_row(to.value + j * head_.value_width, head_.value_width, scale(weights_[j], kept_[j]),
                to.cotangent, i_);
      }
    }
  }

 private:
  // The products of this query's row of `x` with each key's row of `y`.
  void dot_with_each(T* out, const MatrixRef<T>& x, const MatrixRef<T>& y, int64_t width) const {
    gemm(1, count_, width, {x.data + i_ * x.row_stride, 0, x.column_stride},
         {y.data, y.column_stride, y.row_stride}, out, count_);
  }

  // Adds a multiple of a row of `x`, in which zeros win.
  static void add_row(T* total, int64_t width, T factor, MatrixRef<T> x, int64_t row) {
    if (!std::isfinite(factor)) {
      for (int64_t c = 0; c < width; ++c) total[c] += scale(factor, at(x, row, c));
    } else if (factor != 0) {
      for (int64_t c = 0; c < width; ++c) total[c] += factor * at(x, row, c);
    }
  }

  const Head<T>& head_;
  const int64_t i_;
  // The keys that a causal mask leaves.
  const int64_t count_;
  const Scratch<T> memory_;
  // Per key: the weight before dropout, and dropout's factor.
  T* const weights_ = memory_.data();
  T* const kept_ = weights_ + count_;
};

// ---- The kernels.

// With fewer queries, as in decoding, most of a tile's lanes would be idle.
constexpr int64_t kFewestTiled = 4;

template <class T>
int64_t cost_of(const Head<T>& head) {
  return product_cost(head.queries, head.keys, head.width + head.value_width);
}

template <class T>
void attend_block(const Head<T>& head, int64_t block, T* output, T* normalisers) {
  if (head.queries < kFewestTiled) {
    for (int64_t i = 0; i < head.queries; ++i) Query<T>(head, i).attend(output, normalisers);
    return;
  }
  attention_loops<T>().attend(head, block, output, normalisers);
  const int64_t width = head.value_width;
  const int64_t top = block * kAttentionBlock<T>;
  const int64_t end = std::min(top + kAttentionBlock<T>, head.queries);
  const bool is_finite = all_finite(output + top * width, (end - top) * width);
  for (int64_t i = top; i < end; ++i) {
    // Scores of -inf also leave a query with no weight.
    if ((!is_finite && !all_finite(output + i * width, width)) ||
        (normalisers[2 * i + 1] == 0 && sees_any(head, i))) {
      Query<T>(head, i).attend(output, normalisers);
    }
  }
}

template <class T>
void attend(const KernelCall& call) {
  const Batch<T> batch(call);
  const Head<T> first = batch.head(0);
  const int64_t blocks = blocks_in<T>(first.queries);
  share(batch.count() * blocks, cost_of(first) / blocks + 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      // Under a causal mask the first blocks are cheap, so they alternate with the last.
      const int64_t turn = task % blocks;
      const int64_t row = task / blocks * first.queries;
      attend_block(batch.head(task / blocks), turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2,
                   call.output(0).data<T>() + row * first.value_width,
                   call.output(1).data<T>() + row * 2);
    }
  });
}

// The blocks of queries are dealt into groups, and so are those of keys. In each round, every group
// of queries works on a different group of keys, so the groups can run at once, and each sum has an
// order that the sizes alone decide.
template <class T>
class Pullback {
 public:
  Pullback(const KernelCall& call, int64_t position) : head_(Batch<T>(call).head(position)) {
    const Batch<T> batch(call);
    for (size_t i = 0; i < std::size(results_); ++i) {
      const int64_t count = call.output(i).numel / batch.count();
      if (count > 0) results_[i] = {call.output(i).data<T>() + position * count, size_t(count)};
    }
    const size_t next = call.get<AttentionAttributes>().input_count();
    to_ = {batch.matrix(next, position),
           batch.matrix(next + 1, position),
           batch.matrix(next + 2, position),
           results_[0].data(),
           results_[1].data(),
           results_[2].data(),
           results_[3].data(),
           std::ssize(results_[3]) > head_.keys ? head_.keys : 0};
  }

  int64_t groups() const {
    // Enough to pay for packing a block of queries, and few enough to stay in the cache.
    constexpr int64_t kKeyBlocks = 8;
    return std::max<int64_t>(
        std::min(blocks_in<T>(head_.queries), blocks_in<T>(head_.keys) / kKeyBlocks), 1);
  }

  void clear() const {
    for (const absl::Span<T> result : results_) std::ranges::fill(result, T{0});
  }

  void add(int64_t round, int64_t group) const {
    for (int64_t block = group; block < blocks_in<T>(head_.queries); block += groups())
      attention_loops<T>().pull_back(head_, to_, block, (group + round) % groups(), groups());
  }

  void mend() const {
    if (!std::ranges::all_of(results_, [](auto x) { return all_finite(x.data(), std::ssize(x)); }))
      by_queries();
  }

  void run_alone() const {
    if (head_.queries < kFewestTiled) return by_queries();
    clear();
    for (int64_t task = 0; task < groups() * groups(); ++task)
      add(task / groups(), task % groups());
    mend();
  }

 private:
  void by_queries() const {
    clear();
    for (int64_t i = 0; i < head_.queries; ++i) Query<T>(head_, i).pull_back(to_);
  }

  const Head<T> head_;
  absl::Span<T> results_[4];
  HeadPullback<T> to_;
};

template <class T>
void pull_back(const KernelCall& call) {
  const Batch<T> batch(call);
  const int64_t cost = cost_of(batch.head(0));
  const int64_t groups = Pullback<T>(call, 0).groups();
  const auto for_each_head = [&](auto visit) {
    share(batch.count(), cost, [&](int64_t begin, int64_t end) {
      for (int64_t position = begin; position < end; ++position) visit(Pullback<T>(call, position));
    });
  };
  if (groups == 1 || shares_whole(batch.count(), cost))
    return for_each_head([](const Pullback<T>& head) { head.run_alone(); });
  for_each_head([](const Pullback<T>& head) { head.clear(); });
  for (int64_t round = 0; round < groups; ++round) {
    parallel_for(batch.count() * groups, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task)
        Pullback<T>(call, task / groups).add(round, task % groups);
    });
  }
  for_each_head([](const Pullback<T>& head) { head.mend(); });
}

template <Kernel kOnFloats, Kernel kOnDoubles>
void by_dtype(const KernelCall& call) {
  (call.input().dtype() == DType::kFloat32 ? kOnFloats : kOnDoubles)(call);
}

LAMINA_REGISTERS_KERNELS void register_attention() {
  add_kernels({{kAttention, by_dtype<attend<float>, attend<double>>},
               {kAttentionPullback, by_dtype<pull_back<float>, pull_back<double>>}});
}

}  // namespace
}  // namespace lamina::internal::cpu
