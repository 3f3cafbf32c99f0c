#include "lamina/test/distributed/on_ranks.h"

#include <cmath>
#include <thread>

namespace lamina::test {
namespace {

using distributed::Group;
using distributed::Reduction;

// An op, and the same on a stack of all the ranks' tensors.
struct Pairing {
  const char* name;
  Function split;
  Function whole;
};

using Transform = std::function<Function(const Function&)>;

std::vector<Pairing> pairings(const Group& group) {
  const int n = group.size();
  const int r = group.rank();
  const auto everywhere = [n](const Tensor& x) { return stack(Tensors(n, x)); };
  const auto if_there = [n](int rank) {
    return rank >= 0 && rank < n ? std::optional(rank) : std::nullopt;
  };
  return {
      {"sum", [=](const Tensor& x) { return all_reduce(x, group); },
       [=](const Tensor& xs) { return everywhere(sum(xs, 0)); }},
      {"mean", [=](const Tensor& x) { return all_reduce(x, group, Reduction::kMean); },
       [=](const Tensor& xs) { return everywhere(mean(xs, 0)); }},
      {"max", [=](const Tensor& x) { return all_reduce(x, group, Reduction::kMax); },
       [=](const Tensor& xs) { return everywhere(amax(xs, 0)); }},
      {"min", [=](const Tensor& x) { return all_reduce(x, group, Reduction::kMin); },
       [=](const Tensor& xs) { return everywhere(amin(xs, 0)); }},
      {"0-dim", [=](const Tensor& x) { return all_reduce(sum(x), group); },
       [=](const Tensor& xs) { return everywhere(sum(xs)); }},
      {"gather", [=](const Tensor& x) { return all_gather(x, group, -1); },
       [=](const Tensor& xs) { return everywhere(cat(xs.unbind(), -1)); }},
      {"scatter", [=](const Tensor& x) { return reduce_scatter(x, group, 1); },
       [=](const Tensor& xs) { return stack(sum(xs, 0).chunk(n, 1)); }},
      {"broadcast", [=](const Tensor& x) { return broadcast(x, group, n - 1); },
       [=](const Tensor& xs) { return everywhere(xs[-1]); }},
      {"ring",
       [=](const Tensor& x) {
         return exchange(x.t(), group, {(r + 1) % n, (r + n - 1) % n});
       },
       [=](const Tensor& xs) { return roll(xs.mT(), {1}, {0}); }},
      {"line",
       [=](const Tensor& x) {
         return exchange(x, group, {if_there(r - 1), if_there(r + 1)});
       },
       [=](const Tensor& xs) {
         return cat({xs.slice(0, 1), zeros_like(xs.slice(0, 0, 1))});
       }},
  };
}

// Each keeps the ranks' shares apart, so that it means the same on their stack.
std::vector<Transform> transforms() {
  const auto gradient = [](const Function& f) -> Function {
    return grad([=](const Tensor& x) { return sum(sin(f(x * x))); });
  };
  const auto tangent = [](const Function& f) -> Function {
    return [=](const Tensor& x) { return std::get<1>(jvp(f, x, cos(x))); };
  };
  return {
      [](const Function& f) { return f; },
      gradient,
      tangent,
      [=](const Function& f) { return tangent(gradient(f)); },
      [=](const Function& f) { return gradient(gradient(f)); },
      [=](const Function& f) -> Function { return compile(gradient(f), {.fullgraph = true}); },
      [=](const Function& f) { return gradient(compile(f, {.dynamic = Dynamic::kAlways})); },
      [](const Function& f) -> Function {
        return [=](const Tensor& x) { return make_fx(f, {.mode = TraceMode::kFake})(x)(x); };
      },
      [=](const Function& f) -> Function {
        return [=](const Tensor& x) {
          const Tensor both = vmap(gradient(f))(stack({x, 2 * x}));
          return both[0] - 3 * both[1];
        };
      },
      [](const Function& f) -> Function {
        return [=](const Tensor& x) {
          const Tensor leaf = x.detach().requires_grad_();
          sum(sin(f(leaf))).backward();
          return leaf.grad();
        };
      },
      [=](const Function& f) {
        return gradient([=](const Tensor& x) { return checkpoint(f)(x); });
      },
  };
}

}  // namespace

void OnRanks::expect_one_process_under_every_transform(Device device) const {
  const Tensor all = wave({size, 3, 12}, 1);
  for (const Pairing& op : pairings(group)) {
    int number = 0;
    for (const Transform& transform : transforms()) {
      const Tensor own = transform(op.split)(all[rank].to(device));
      EXPECT_EQ(own.device(), device);
      EXPECT_TRUE(close(own.to(Device::cpu()), transform(op.whole)(all)[rank]))
          << op.name << " under transform " << number++;
    }
  }
}

void OnRanks::expect_every_dtype(Device device) const {
  const Device cpu = Device::cpu();
  for (size_t d = 0; d < internal::kDTypes.size(); ++d) {
    const auto dtype = static_cast<DType>(d);
    if (dtype == DType::kBool) continue;
    // Enough for MPI's vector loops. The integers' sums wrap, and the floats' are exact in float32.
    Tensor values = arange(size * 12 * 100).view({size, -1}) * 37 % 11 - 5;
    if (is_complex(dtype)) values = complex(values * 1.0, values * -2.0);
    if (internal::is_integral(dtype))
      values = values * ((int64_t{1} << (8 * element_size(dtype) - 4)) + 1);
    const Tensor all = values.to(dtype);
    const Tensor wide = is_floating_point(dtype) ? all.to(DType::kFloat64) : all;
    const Tensor total = sum(wide, 0).to(dtype);
    const Tensor own = all[rank].to(device);
    const auto expect = [&](const Tensor& actual, const Tensor& expected) {
      EXPECT_TRUE(close(actual.to(cpu), expected, 0)) << dtype;
    };
    expect(all_reduce(own, group), total);
    expect(reduce_scatter(own, group), total.chunk(size, 0)[rank]);
    if (is_complex(dtype)) {
      EXPECT_TRUE(throws([&] { all_reduce(own, group, Reduction::kMax); }, "complex numbers"));
    } else {
      expect(all_reduce(own, group, Reduction::kMax), amax(wide, 0).to(dtype));
      expect(all_reduce(own, group, Reduction::kMin), amin(wide, 0).to(dtype));
    }
    expect(all_gather(own, group), all.flatten());
    if (is_floating_point(dtype))
      expect(all_reduce(own, group, Reduction::kMean), (sum(wide, 0) / size).to(dtype));
  }
  EXPECT_TRUE(broadcast(tensor(rank == 0, device), group).item<bool>());
  EXPECT_TRUE(throws([&] { all_reduce(tensor(true, device), group); }, "cannot sum"));
  const Tensor odd = f64(rank == 0 ? NAN : 1).to(device);
  EXPECT_TRUE(std::isnan(all_reduce(odd, group, Reduction::kMax).item<double>()));
}

void OnRanks::expect_uneven_exchanges(Device device) const {
  const auto shift = compile(
      [&](const Tensor& x, SymInt rows) {
        return exchange(2 * x, group, {next, previous, rows});
      },
      {.fullgraph = true, .dynamic = Dynamic::kAlways});
  for (const int more : {0, 2, 5}) {
    const Tensor received = shift(wave({rank + more, 2}, rank).to(device), previous + more);
    EXPECT_TRUE(close(received.to(Device::cpu()), 2 * wave({previous + more, 2}, previous)));
  }
  EXPECT_EQ(all_reduce(zeros({0, 3}, device), group).shape(), Shape({0, 3}));
}

void OnRanks::expect_groups_in_any_order(Device device) const {
  const Group groups[] = {group, Group::world({.timeout_seconds = 120})};
  const auto sum_in = [&](int g, int round) {
    const Tensor own = full({1000}, rank + g * round, device);
    EXPECT_TRUE(close(all_reduce(own, groups[g]).to(Device::cpu()),
                      full({1000}, size * (size - 1) / 2 + size * g * round)));
  };
  const auto sum_often_in = [&](int g) {
    for (int round = 0; round < 50; ++round) sum_in(g, round);
  };
  {
    const std::jthread first(sum_often_in, rank % 2);
    const std::jthread second(sum_often_in, 1 - rank % 2);
  }
  // Rank 0 comes to the first group only when the second is done, and the others to both at once.
  std::jthread second(sum_in, 1, 7);
  if (rank == 0) second.join();
  sum_in(0, 7);
}

}  // namespace lamina::test
