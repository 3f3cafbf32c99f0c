// The collectives on the CPU.
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>

#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/test/distributed/on_ranks.h"

namespace lamina::test {
namespace {

using distributed::Group;

using Collectives = OnRanks;

TEST_F(Collectives, EqualOneProcessUnderEveryTransform) {
  expect_one_process_under_every_transform(Device::cpu());
}

TEST_F(Collectives, CarryEveryDtype) { expect_every_dtype(Device::cpu()); }

TEST_F(Collectives, AnExchangeMayBeUnevenOrEmpty) { expect_uneven_exchanges(Device::cpu()); }

TEST_F(Collectives, ThreadsMayUseTheirGroupsInAnyOrder) {
  expect_groups_in_any_order(Device::cpu());
}

TEST_F(Collectives, AForkedChildCannotCommunicateAndExitsAlone) {
  std::optional<Group> inherited = Group::world();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    const bool refuses = throws([&] { all_reduce(f64(1), group); }, "a fork of a rank") &&
                         throws([] { Group::world(); }, "a fork of a rank");
    inherited.reset();
    std::exit(refuses ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(all_reduce(tensor(1), *inherited).item<int64_t>(), size);
}

// It may be too late to compile by then, and one rank cannot start the call again.
TEST_F(Collectives, ACompiledCallHasTheCodeForHardValuesAlready) {
  const auto f = compile([&](const Tensor& x) { return sin(all_reduce(x, group)) * 2; });
  f(wave({100}, 1));
  const int64_t modules = internal::ir::MachineCode::live_count();
  EXPECT_TRUE(close(f(full({100}, 0x1p50, DType::kFloat64)),
                    full({100}, std::sin(size * 0x1p50) * 2, DType::kFloat64)));
  EXPECT_EQ(internal::ir::MachineCode::live_count(), modules);
}

TEST_F(Collectives, RunThoughOnlyOneRankUsesTheResult) {
  const auto f = [&](const Tensor& x) {
    const Tensor first = all_reduce(x * x, group);
    const Tensor again = all_reduce(x * x, group);
    return rank == 0 ? first + again : x;
  };
  EXPECT_TRUE(close(compile(f)(f64(3)), f64(rank == 0 ? 18 * size : 3)));
  EXPECT_TRUE(close(grad(f)(f64(3)), f64(rank == 0 ? 12 : 13)));
  EXPECT_TRUE(close(compile(grad(f))(f64(3)), f64(rank == 0 ? 12 : 13)));
}

TEST_F(Collectives, AreNotRepeatedByACompiledCallThatCannotFinish) {
  const auto count = compile([&](const Tensor& x) { return nonzero(all_gather(x, group) > rank); });
  for (const int shift : {0, 1, 5}) {
    const int64_t expected = std::clamp(size - 1 + shift - rank, 0, size);
    EXPECT_EQ(count(tensor({rank + shift})).size(0), expected);
  }
  const auto pick = compile([&](const Tensor& x, const Tensor& i) {
    return 2 * index_select(all_gather(x, group), 0, i);
  });
  const auto call = [&] { pick(f64({1}), tensor({rank == 0 ? 99 : 0})); };
  EXPECT_EQ(throws(call, "out of range") ? 0 : 1, rank == 0 ? 0 : 1);
  EXPECT_EQ(all_reduce(tensor(1), group).item<int64_t>(), size);
}

TEST_F(Collectives, UseTheProgramsOwnCommunicator) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  const Group alike(half, {.check = false});
  MPI_Comm_free(&half);
  EXPECT_TRUE(close(all_gather(tensor({rank}), alike), arange(rank % 2, size, 2)));
  EXPECT_TRUE(throws([] { const Group none(MPI_COMM_NULL); }, "MPI_COMM_NULL"));
  EXPECT_TRUE(throws([&] { broadcast(f64(1), group, size); }, "there is no rank"));
}

TEST_F(Collectives, RanksThatDisagreeAllGetAnError) {
  const bool last = rank == size - 1;
  const Tensor x = zeros({4});
  const std::pair<std::function<void()>, const char*> cases[] = {
      {[&] {
         all_reduce(zeros({2, last ? 3 : 2}), group);
       },
       "all_reduce of float32[2, 3]"},
      {[&] { all_gather(last ? x.to(DType::kInt32) : x, group); }, "int32[4]"},
      {[&] { reduce_scatter(zeros({last ? 5 : 4}), group); }, "float32[5]"},
      {[&] { broadcast(x, group, last ? rank : 0); }, "with root 0"},
      {[&] { last ? all_gather(x, group) : all_reduce(x, group); }, "all_gather of"},
      {[&] {
         exchange(x, group, {next, previous, last ? 3 : 4});
       },
       "expecting 3 rows"},
      {[&] { exchange(x, group, {.from = last ? std::optional(0) : std::nullopt}); }, "disagree"},
      {[&] { compile([&](const Tensor& y) { return all_reduce(y, group); })(zeros({rank + 2})); },
       "disagree"},
  };
  // One rank has no other to disagree with.
  for (size_t i = 0; size > 1 && i < std::size(cases); ++i)
    EXPECT_TRUE(throws(cases[i].first, cases[i].second));
  EXPECT_EQ(all_reduce(tensor(1), group).item<int64_t>(), size);
}

TEST_F(Collectives, ARankThatMakesNoCallIsAnErrorForTheOthers) {
  // MPI may still look at it when it ends.
  static const auto* const kHasty = new Group(Group::world({.timeout_seconds = 0.05}));
  if (rank != 0) {
    EXPECT_TRUE(throws([] { all_reduce(f64(1), *kHasty); }, "has waited 0.05 s"));
    EXPECT_TRUE(throws([] { all_reduce(f64(1), *kHasty); }, "never finished"));
  }
  EXPECT_EQ(all_reduce(tensor(1), group).item<int64_t>(), size);
}

TEST_F(Collectives, ItIsAnErrorWithoutTheComparisonToo) {
  static const auto* const kHasty =
      new Group(Group::world({.check = false, .timeout_seconds = 0.05}));
  if (rank != 0) {
    EXPECT_TRUE(throws([] { all_reduce(f64(1), *kHasty); }, "has waited 0.05 s"));
  }
  EXPECT_EQ(all_reduce(tensor(1), group).item<int64_t>(), size);
}

// A chain of atoms, each of which feels the next two. Each rank holds a stretch of it.
TEST_F(Collectives, ForcesOfASplitEnergyEqualTheUnsplitOnes) {
  constexpr int64_t kHalo = 2;
  // Of the pairs whose first atom is among the first `own`.
  const auto energy = [](const Tensor& atoms, SymInt own) {
    Tensor total = f64(0);
    for (int64_t gap = 1; gap <= kHalo; ++gap) {
      const SymInt pairs = sym_min(own, atoms.size(0) - gap);
      const Tensor r6 =
          pow(sum(square(atoms.narrow(0, 0, pairs) - atoms.narrow(0, gap, pairs)), 1), -3);
      total = total + sum(4 * (r6 * r6 - r6));
    }
    return total;
  };
  const auto start_of = [](int r) { return r * (r + 7) / 2; };
  const int64_t count = start_of(size);
  const Tensor chain = 0.1 * wave({count, 3}, 2) + 0.7 * arange(count).unsqueeze(1);
  const auto mine = [&](const Tensor& x) { return x.slice(0, start_of(rank), start_of(rank + 1)); };

  const auto local = [&](const Tensor& own) {
    distributed::Neighbours neighbours = {.rows = 0};
    if (rank > 0) neighbours.to = rank - 1;
    if (rank + 1 < size) neighbours = {neighbours.to, rank + 1, kHalo};
    return energy(cat({own, exchange(own.narrow(0, 0, kHalo), group, neighbours)}), own.size(0));
  };
  const auto whole = [&](const Tensor& x) { return energy(x, count); };
  EXPECT_TRUE(close(all_reduce(local(mine(chain)), group), whole(chain)));
  EXPECT_TRUE(close(grad(local)(mine(chain)), mine(grad(whole)(chain)), 1e-13));
  EXPECT_TRUE(close(compile(grad(local))(mine(chain)), mine(grad(whole)(chain)), 1e-13));
}

}  // namespace
}  // namespace lamina::test
