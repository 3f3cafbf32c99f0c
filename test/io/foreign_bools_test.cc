// Bools in memory that another library writes, where any byte but 0 is true.
#include "lamina/io/dlpack.h"
#include "lamina/io/eigen.h"
#include "lamina/io/io.h"
#include "test/io/folder.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using ForeignBools = InFolder;

constexpr int64_t kCount = 64;

// Pairs of them have no bit in common, a product of 256, and each order.
uint8_t byte_at(int64_t i) {
  constexpr uint8_t kBytes[] = {1, 255, 0, 2, 128, 16, 0, 16, 254, 0, 1};
  return kBytes[i % std::size(kBytes)];
}

void fill_loosely(void* memory) {
  for (int64_t i = 0; i < kCount; ++i) static_cast<uint8_t*>(memory)[i] = byte_at(i);
}

Tensor truths() {
  std::vector<int64_t> values(kCount);
  for (int64_t i = 0; i < kCount; ++i) values[i] = byte_at(i) != 0 ? 1 : 0;
  return tensor(values) == 1;
}

TEST_F(ForeignBools, CountOneHoweverAndWheneverTheBytesCame) {
  bool memory[kCount] = {};
  int64_t size = kCount;
  DLManagedTensor managed = {{memory, {kDLCPU, 0}, 1, {6, 8, 1}, &size}};
  const Tensor own = zeros({kCount}, DType::kBool);
  const Tensor masks[] = {io::from_dlpack(&managed), from_blob(memory, {kCount}),
                          from_blob(memory, {kCount}, [](bool*) {}),
                          io::from_eigen(Eigen::Map<Eigen::ArrayX<bool>>(memory, kCount)), own};
  fill_loosely(memory);
  DLManagedTensor* lent = io::to_dlpack(own);
  fill_loosely(lent->dl_tensor.data);
  lent->deleter(lent);
  for (const Tensor& mask : masks) EXPECT_EQ(sum(mask).item<int64_t>(), 47);
}

TEST_F(ForeignBools, GiveWhatZerosAndOnesGiveInEveryOp) {
  const Tensor loose = zeros({kCount}, DType::kBool);
  fill_loosely(loose.data_ptr<bool>());
  const Tensor ramp = arange(kCount, DType::kFloat64);
  const auto next = [](X m) { return roll(m, 1, 0); };
  std::vector<Function> functions = {[&](X m) { return m * ramp; },
                                     [&](X m) { return m + next(m); },
                                     [&](X m) { return m * next(m); },
                                     [&](X m) { return m & next(m); },
                                     [&](X m) { return m | next(m); },
                                     [&](X m) { return m ^ next(m); },
                                     [&](X m) { return m == next(m); },
                                     [&](X m) { return m != next(m); },
                                     [&](X m) { return m < next(m); },
                                     [&](X m) { return m >= next(m); },
                                     [&](X m) { return minimum(m, next(m)); },
                                     [&](X m) { return logical_and(m, next(m)); },
                                     [&](X m) { return where(m, ramp, -1); },
                                     [&](X m) { return masked_select(ramp, m); },
                                     [](X m) { return m == true; },
                                     [](X m) { return ~m; },
                                     [](X m) { return logical_not(m); },
                                     [](X m) { return clone(m); },
                                     [](X m) {
                                       return sum(m.view({8, 8}), 0);
                                     },
                                     [](X m) {
                                       return prod(m.view({32, 2}), 1);
                                     },
                                     [](X m) {
                                       return all(m.view({32, 2}), 1);
                                     },
                                     [](X m) {
                                       return any(m.view({2, 32}), 0);
                                     },
                                     [](X m) {
                                       return amax(m.view({16, 4}), 1);
                                     },
                                     [](X m) {
                                       return argmax(m.view({16, 4}), 1);
                                     },
                                     [](X m) {
                                       return argmin(m.view({32, 2}), 1);
                                     },
                                     [](X m) { return argsort(m); },
                                     [](X m) { return cumsum(m, 0); },
                                     [](X m) { return nonzero(m); },
                                     [](X m) { return m.index_add(0, arange(kCount).flip(0), m); },
                                     [&](X m) {
                                       return cond(
                                           m[3], [&] { return ramp * 2; }, [&] { return -ramp; });
                                     }};
  for (size_t i = 0; i < internal::kDTypes.size(); ++i) {
    functions.emplace_back([i](X m) { return internal::real_view(m.to(static_cast<DType>(i))); });
  }
  for (const Function& f : functions) {
    const auto expected = f(truths()).to_vector<double>();
    EXPECT_EQ(f(loose).to_vector<double>(), expected) << &f - functions.data();
    EXPECT_EQ(compile(f)(loose).to_vector<double>(), expected) << &f - functions.data();
  }
}

TEST_F(ForeignBools, LeaveAsZerosAndOnes) {
  const Tensor loose = zeros({kCount}, DType::kBool);
  fill_loosely(loose.data_ptr<bool>());
  EXPECT_EQ(loose.to_vector<bool>(), truths().to_vector<bool>());
  EXPECT_EQ(loose[3].item<int64_t>(), 1);
  EXPECT_EQ(internal::text(loose), internal::text(truths()));
  io::save_npy(file_, loose);
  EXPECT_TRUE(contents(file_).ends_with(internal::stored::bytes_of(truths())));
  EXPECT_EQ(internal::stored::bytes_of(loose)[1], '\xff');
}

}  // namespace
}  // namespace lamina::test
