// Memory that is shared with no copy: from_blob with a deleter, DLPack and Eigen.
#include "test/io/versioned_dlpack.h"
// It must see the versioned struct.
#include "lamina/io/dlpack.h"
#include "lamina/io/eigen.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

TEST(FromBlob, CallsItsDeleterOnceTheLastUserIsGone) {
  int calls = 0;
  const auto release = [&](const double* data) {
    delete[] data;
    ++calls;
  };
  Tensor view = from_blob(new double[4]{1, 2, 3, 4}, {2, 2}, {1, 2}, release)[1];
  EXPECT_TRUE(close(view, f64({2, 4})));
  EXPECT_EQ(calls, 0);
  view = Tensor();
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(throws([&] { from_blob(new double[1], {-1}, release); }, "negative"));
  EXPECT_EQ(calls, 2);

  // The tape has a copy, since the owner of borrowed memory may write to it unseen.
  const auto pullback = [&] {
    const Tensor w = from_blob(new double[1000]{5}, {1000}, release);
    return std::get<1>(vjp([&](const Tensor& x) { return x * w; }, ones_like(w)));
  }();
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(pullback(ones({1000}, DType::kFloat64))[0].item<double>(), 5);
}

TEST(Eigen, SharesComplexMatrices) {
  using Complex = std::complex<double>;
  Eigen::MatrixXcd m = Eigen::MatrixXcd::Constant(2, 3, Complex(1, 2));
  imag(io::from_eigen(m))[1][2] = 7;
  EXPECT_EQ(m(1, 2), Complex(1, 7));
  EXPECT_TRUE(io::eigen_matrix<const Complex>(io::from_eigen(m).mH()) == m.adjoint());
}

TEST(DLPack, LendsAViewUntilItsDeleterIsCalled) {
  bool freed = false;
  float data[6] = {0, 1, 2, 3, 4, 5};
  DLManagedTensor* lent =
      io::to_dlpack(from_blob(data, {2, 3}, [&](float*) { freed = true; }).t().slice(0, 1));
  const DLTensor& x = lent->dl_tensor;
  EXPECT_EQ(static_cast<char*>(x.data) + x.byte_offset, reinterpret_cast<char*>(data + 1));
  EXPECT_EQ(Dims(x.shape, x.shape + x.ndim), Dims({2, 2}));
  EXPECT_EQ(Dims(x.strides, x.strides + x.ndim), Dims({1, 3}));
  EXPECT_EQ(x.device.device_type, kDLCPU);
  EXPECT_FALSE(freed);
  lent->deleter(lent);
  EXPECT_TRUE(freed);
}

TEST(DLPack, SharesEveryDTypeBothWays) {
  // In the order of DType, as DLPack 1.1 numbers them.
  const int codes[] = {6, 1, 0, 0, 0, 0, 10, 12, 2, 4, 2, 2, 5, 5};
  for (size_t i = 0; i < internal::kDTypes.size(); ++i) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{2, 3}}) {
      const Tensor x = zeros(shape, static_cast<DType>(i));
      DLManagedTensor* lent = io::to_dlpack(x);
      EXPECT_EQ(lent->dl_tensor.dtype.code, codes[i]);
      EXPECT_EQ(lent->dl_tensor.dtype.bits, 8 * element_size(x.dtype()));
      io::from_dlpack(lent).fill_(1);
      EXPECT_TRUE(close(x, ones_like(x)));
    }
  }
  const Tensor x = zeros({2});
  io::from_dlpack(io::to_dlpack_versioned(x)).fill_(1);
  EXPECT_TRUE(close(x, ones({2})));
  DLManagedTensorVersioned* later = io::to_dlpack_versioned(x);
  ++later->version.major;
  EXPECT_TRUE(throws([&] { io::from_dlpack(later); }, "this program knows"));
}

TEST(DLPack, BorrowsForeignMemoryAndAlwaysGivesItBack) {
  int32_t data[5] = {9, 1, 2, 3, 4};
  int64_t shape[2] = {2, 2};
  int64_t backwards[2] = {2, -1};
  int calls = 0;
  const DLManagedTensor good = {
      {data, {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape, nullptr, 4},
      &calls,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  DLManagedTensor managed = good;
  Tensor row = io::from_dlpack(&managed)[1];
  data[4] = 7;
  EXPECT_TRUE(close(row, tensor({3, 7}, DType::kInt32)));
  EXPECT_EQ(calls, 0);
  row = Tensor();
  EXPECT_EQ(calls, 1);

  const std::pair<std::function<void(DLTensor&)>, const char*> faults[] = {
      {[](DLTensor& x) { x.device.device_type = kDLOpenCL; }, "device type 4"},
      {[](DLTensor& x) { x.dtype.code = kDLUInt; }, "no dtype"},
      {[](DLTensor& x) { x.dtype.lanes = 2; }, "2 lanes"},
      {[](DLTensor& x) { x.byte_offset = 1; }, "not aligned"},
      {[](DLTensor& x) { x.data = nullptr; }, "null"},
      {[](DLTensor& x) { x.shape = nullptr; }, "no shape"},
      {[&](DLTensor& x) { x.strides = backwards; }, "negative stride"}};
  for (const auto& [spoil, cause] : faults) {
    calls = 0;
    spoil((managed = good).dl_tensor);
    EXPECT_TRUE(throws([&] { io::from_dlpack(&managed); }, cause));
    EXPECT_EQ(calls, 1);
  }
}

// Every way of writing must throw, and leave the four elements of `x` as they were.
void expect_read_only(const Tensor& x) {
  const Tensor before = clone(x);
  const Tensor index = tensor({1});
  const auto increment = [](const Tensor& y) { return y += 1, sum(y); };
  const auto set_one = [&](const Tensor& y) { return y.index_copy_(0, index, f64({9})), sum(y); };
  const auto doubled = compile([](const Tensor& y) { return y * 2; });
  const std::function<void()> writes[] = {[&] { x += 1; },
                                          [&] { x.mul_(before); },
                                          [&] { x.fill_(0); },
                                          [&] { x.copy_(before + 1); },
                                          [&] { x[0] = f64(9); },
                                          [&] {
                                            x.view({2, 2}).t().detach()[1] += 1;
                                          },
                                          [&] { set_one(x); },
                                          [&] { x.data_ptr<double>(); },
                                          [&] { io::eigen_vector<double>(x); },
                                          [&] { grad(increment)(x); },
                                          [&] { vmap(increment)(x); },
                                          [&] { functionalize(increment)(x); },
                                          [&] { compile(increment)(x); },
                                          [&] { compile(set_one)(x); },
                                          [&] { compile([&] { return increment(x); })(); },
                                          [&] { doubled(before), doubled.into(x, before); }};
  for (const std::function<void()>& write : writes) {
    EXPECT_TRUE(throws(write, "read-only")) << &write - writes;
    EXPECT_TRUE(equal(x, before)) << &write - writes;
  }
  EXPECT_TRUE(close(grad([](const Tensor& y) { return sum(y * y); })(x), 2 * before));
  EXPECT_TRUE(close(doubled(x), 2 * before));
  EXPECT_TRUE(close(clone(x).add_(1), before + 1));
  EXPECT_EQ(io::eigen_vector<const double>(x).data(), x.data_ptr<const double>());
}

TEST(DLPack, NeitherWritesReadOnlyMemoryNorLendsItWithoutTheFlag) {
  double data[4] = {1, 2, 3, 4};
  int64_t size = 4;
  DLManagedTensorVersioned managed = {
      .version = {DLPACK_MAJOR_VERSION, 0},
      .flags = DLPACK_FLAG_BITMASK_READ_ONLY,
      .dl_tensor = {data, {kDLCPU, 0}, 1, {kDLFloat, 64, 1}, &size}};
  const Tensor x = io::from_dlpack(&managed);
  expect_read_only(x);
  EXPECT_TRUE(throws([&] { std::ignore = io::to_dlpack(x); }, "to_dlpack_versioned"));
  DLManagedTensorVersioned* lent = io::to_dlpack_versioned(x.slice(0, 1));
  EXPECT_EQ(lent->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(lent->dl_tensor.data, data + 1);
  lent->deleter(lent);
  lent = io::to_dlpack_versioned(clone(x));
  EXPECT_EQ(lent->flags, 0);
  lent->deleter(lent);
}

TEST(FromBlob, DoesNotWriteConstMemory) {
  static constexpr double kData[4] = {1, 2, 3, 4};
  expect_read_only(from_blob(kData, {4}));
  expect_read_only(from_blob(kData, {4}, [](const double*) {}));
  expect_read_only(io::from_eigen(Eigen::Map<const Eigen::Vector4d>(kData)));
  const Eigen::Vector4d vector(1, 2, 3, 4);
  expect_read_only(io::from_eigen(vector));
}

TEST(Eigen, MatricesAndTheirPartsBecomeTensors) {
  Eigen::MatrixXd m(2, 3);
  m << 1, 2, 3, 4, 5, 6;
  EXPECT_TRUE(close(io::from_eigen(std::as_const(m)), f64({{1, 2, 3}, {4, 5, 6}})));
  EXPECT_TRUE(close(io::from_eigen(m.transpose()), f64({{1, 4}, {2, 5}, {3, 6}})));
  EXPECT_TRUE(close(io::from_eigen(m.block(1, 1, 1, 2)), f64({{5, 6}})));
  EXPECT_TRUE(close(io::from_eigen(m.diagonal()), f64({1, 5})));
  EXPECT_EQ(io::from_eigen(Eigen::MatrixXf(0, 3)).shape(), Shape({0, 3}));
  io::from_eigen(m.row(1)) *= 10;
  EXPECT_EQ(m(1, 2), 60);

  const double* address = m.data();
  const Tensor owner = io::from_eigen(std::move(m));
  EXPECT_EQ(owner.data_ptr<const double>(), address);
  const Tensor fixed = io::from_eigen(Eigen::Vector3d(1, 2, 3));
  EXPECT_TRUE(close(matmul(owner, fixed), f64({14, 320})));
}

TEST(Eigen, ARefWithDynamicStridesIsRightOrTheMapIsRefused) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  const auto through_ref = [](const Tensor& x) {
    const auto map = io::eigen_matrix<const float>(x);
    return io::from_eigen(Eigen::MatrixXf(Eigen::Ref<const Eigen::MatrixXf, 0, Strides>(map)));
  };
  float data[6] = {0, 1, 2, 3, 4, 5};
  for (const Tensor& x : {from_blob(data, {2, 2}, {3, 2}), from_blob(data, {1, 3}, {0, 2}),
                          from_blob(data, {3, 1}, {2, 0}), from_blob(data, {0, 3}, {0, 0})}) {
    EXPECT_TRUE(equal(through_ref(x), x));
  }
  const Tensor expanded = from_blob(data, {3}).expand({4, 3});
  EXPECT_TRUE(throws([&] { through_ref(expanded); }, "a stride of 0"));
  EXPECT_TRUE(throws([&] { through_ref(expanded.t()); }, "a stride of 0"));
  EXPECT_TRUE(throws([&] { io::eigen_vector<const float>(expanded.t()[1]); }, "a stride of 0"));
  EXPECT_TRUE(equal(through_ref(contiguous(expanded)), expanded));
}

TEST(Eigen, StridedTensorsBecomeMaps) {
  const Tensor x = arange(6.0).view({2, 3});
  EXPECT_EQ(io::eigen_matrix<const float>(x)(1, 0), 3);
  EXPECT_EQ(io::eigen_matrix<const float>(x.t())(2, 1), 5);
  io::eigen_vector<float>(x.t()[0]) = io::eigen_vector<float>(x.t()[2]);
  io::eigen_vector<float>(x.t()[1]) = Eigen::Vector2f(7, 8);
  EXPECT_TRUE(close(x, tensor({{2.0, 7.0, 2.0}, {5.0, 8.0, 5.0}})));
  EXPECT_TRUE(throws([&] { io::eigen_matrix<double>(x); }, "2-dim float64"));
  EXPECT_TRUE(throws([&] { io::eigen_vector<float>(x); }, "1-dim float32"));

  bool freed = false;
  float data[2] = {1, 2};
  {
    const auto map = io::eigen_vector<float>(from_blob(data, {2}, [&](float*) { freed = true; }));
    EXPECT_EQ(map.data(), data);
    EXPECT_FALSE(freed);
  }
  EXPECT_TRUE(freed);
}

}  // namespace
}  // namespace lamina::test
