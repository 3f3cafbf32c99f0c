// The collectives on CUDA tensors. They run on GPUs, and on the stand-in.
#include <thread>

#include "lamina/backends/cuda/cuda.h"
#include "lamina/test/distributed/on_ranks.h"

namespace lamina::test {
namespace {

struct OnGpus : OnRanks {
  void SetUp() override {
    if (!cuda::is_available()) GTEST_SKIP() << "there is no GPU";
    device = Device::cuda(rank % cuda::device_count());
  }

  Device device;
};

TEST_F(OnGpus, EqualOneProcessUnderEveryTransform) {
  expect_one_process_under_every_transform(device);
}

TEST_F(OnGpus, CarryEveryDtype) { expect_every_dtype(device); }

TEST_F(OnGpus, AnExchangeMayBeUnevenOrEmpty) { expect_uneven_exchanges(device); }

TEST_F(OnGpus, ThreadsMayUseTheirGroupsInAnyOrder) { expect_groups_in_any_order(device); }

TEST_F(OnGpus, ATransferWaitsForAnotherThreadsWork) {
  const Tensor x = zeros({5000}, {DType::kFloat64, device});
  all_reduce(x, group);
  std::thread([&] { x.add_(rank + 1); }).join();
  const Tensor total = all_reduce(x, group);
  std::thread([&] {
    x.zero_();
    EXPECT_EQ(total[-1].item<double>(), size * (size + 1) / 2);
  }).join();
}

TEST_F(OnGpus, RanksThatDisagreeOnTheDeviceAllGetAnError) {
  const Tensor x = ones({2}, device);
  const auto sum_on = [&](Device other) { return all_reduce(rank == 0 ? x.to(other) : x, group); };
  EXPECT_EQ(sum_on(device)[0].item<float>(), size);
  if (size > 1) {
    EXPECT_TRUE(
        throws([&] { sum_on(Device::cpu()); }, "rank 1: all_reduce of float32[2] on a GPU"));
  }
  if (cuda::device_count() > 1) {
    EXPECT_TRUE(throws([&] { sum_on(Device::cuda(1)); }, "rank 0 has used this Group on another"));
  }
  EXPECT_EQ(sum_on(device)[0].item<float>(), size);
}

}  // namespace
}  // namespace lamina::test
