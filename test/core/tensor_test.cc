// Plain tensors: dtypes, promotion, views, borrowed memory and printing.
#include <sstream>

#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr DType kDTypes[] = {DType::kBool,    DType::kUInt8,  DType::kInt8,    DType::kInt16,
                             DType::kInt32,   DType::kInt64,  DType::kFloat16, DType::kBFloat16,
                             DType::kFloat32, DType::kFloat64};

std::string printed(const Tensor& x) { return (std::ostringstream() << x).str(); }

TEST(Tensor, LiteralsHavePyTorchsDtypes) {
  EXPECT_EQ(tensor({{1.0, 2.0}}).type(), (TensorType{{1, 2}, DType::kFloat32}));
  EXPECT_EQ(tensor({1, 2}).dtype(), DType::kInt64);
  EXPECT_EQ(tensor({true}).dtype(), DType::kBool);
  EXPECT_EQ(tensor(0.5).dim(), 0);
  EXPECT_TRUE(throws([] { tensor({{1, 2}, {3}}); }, "ragged"));
  EXPECT_TRUE(throws([] { tensor({300}, DType::kUInt8); }, "300"));
}

TEST(Tensor, EveryPairOfDtypesMultipliesAndBroadcasts) {
  for (const DType a : kDTypes) {
    for (const DType b : kDTypes) {
      const Tensor product = tensor({{1}, {0}}, a) * tensor({0, 1}, b);
      EXPECT_TRUE(close(product, tensor({{0, 1}, {0, 0}}, promote_types(a, b))));
    }
  }
}

TEST(Tensor, PromotesByKindThenByRank) {
  EXPECT_EQ(promote_types(DType::kUInt8, DType::kInt8), DType::kInt16);
  EXPECT_EQ(promote_types(DType::kFloat16, DType::kBFloat16), DType::kFloat32);
  EXPECT_EQ(promote_types(DType::kInt64, DType::kFloat16), DType::kFloat16);
  EXPECT_EQ((ones({1}, DType::kInt8) + 1).dtype(), DType::kInt8);
  EXPECT_EQ((ones({1}, DType::kInt8) + tensor(1)).dtype(), DType::kInt8);
  EXPECT_EQ((ones({1}, DType::kFloat16) + f64(1.0)).dtype(), DType::kFloat16);
  EXPECT_EQ((ones({1}, DType::kInt8) + f64(1.0)).dtype(), DType::kFloat64);
  EXPECT_EQ((tensor({true}) + 1).dtype(), DType::kInt64);
  EXPECT_EQ((tensor({1}) / 2).dtype(), DType::kFloat32);
}

TEST(Tensor, AssigningToANameRebindsAndToATemporaryWrites) {
  const Tensor a = zeros({2, 2});
  Tensor row = a[0];
  a[0] = 1.0;
  EXPECT_TRUE(close(row, ones({2})));
  row = row * 2;
  a[1] = row;
  EXPECT_TRUE(close(a, tensor({{1.0, 1.0}, {2.0, 2.0}})));
}

TEST(Tensor, AWriteReadsAnOverlappingSourceFirst) {
  const Tensor x = arange(4.0);
  x.slice(0, 1) += x.slice(0, 0, 3);
  EXPECT_TRUE(close(x, tensor({0.0, 1.0, 3.0, 5.0})));
  x.view({2, 2}).copy_(x.view({2, 2}).t());
  EXPECT_TRUE(close(x, tensor({0.0, 3.0, 1.0, 5.0})));
}

TEST(Tensor, BorrowsMemoryWithItsStrides) {
  double memory[] = {1, 2, 3, 4, 5, 6};
  const Tensor columns = from_blob(memory, {3, 2}, {1, 3});
  EXPECT_TRUE(close(columns, f64({{1.0, 4.0}, {2.0, 5.0}, {3.0, 6.0}})));
  columns[0] *= 10;
  EXPECT_EQ(memory[3], 40);
  EXPECT_EQ(columns.data_ptr<double>(), memory);
  EXPECT_TRUE(throws([] { from_blob(static_cast<float*>(nullptr), {1}); }, "null"));
}

TEST(Tensor, FactoriesGiveTheirValues) {
  EXPECT_TRUE(close(arange(5, 0, -2), tensor({5, 3, 1})));
  EXPECT_TRUE(close(linspace(0, 1, 3), tensor({0.0, 0.5, 1.0})));
  EXPECT_TRUE(close(eye(1, 2), tensor({{1.0, 0.0}})));
  EXPECT_TRUE(close(full({2}, 7), tensor({7, 7})));
  EXPECT_TRUE(close(meshgrid({arange(2), arange(3)}, "xy")[1], tensor({{0, 0}, {1, 1}, {2, 2}})));
  EXPECT_TRUE(throws([] { arange(0, 1, 0); }, "arange: "));
}

TEST(Tensor, PrintsInAlignedRows) {
  EXPECT_EQ(printed(tensor({{1.0, -2.5}, {30.0, 4.0}})),
            "tensor([[ 1. , -2.5],\n        [30. ,  4. ]], float32)");
  EXPECT_EQ(printed(tensor({1e-8, 1.0})), "tensor([1.e-08, 1.e+00], float32)");
  EXPECT_EQ(printed(tensor(true)), "tensor(true, bool)");
  EXPECT_EQ(printed(zeros({0, 3})), "tensor([], float32[0, 3])");
  EXPECT_EQ(printed(arange(2000)),
            "tensor([   0,    1,    2, ..., 1997, 1998, 1999], int64[2000])");
}

TEST(Tensor, AnUndefinedOneRefusesUse) {
  EXPECT_TRUE(throws([] { Tensor() + 1; }, "undefined tensor"));
}

// Lamina's own helpers have these names too.
int64_t product(const Shape& shape) { return shape[0] * shape[1]; }
size_t rank(const Shape& shape) { return shape.size(); }

TEST(Tensor, AShapeBringsNoInternalNamesIntoAUsersCode) {
  const Tensor x = ones({2, 3});
  EXPECT_EQ(product(x.shape()), 6);
  EXPECT_EQ(rank(x.shape()), 2);
}

TEST(Promotion, IsTheJoinOfALattice) {
  using enum DType;
  EXPECT_EQ(promote_types(kUInt8, kInt8), kInt16);
  EXPECT_EQ(promote_types(kInt64, kFloat8E5M2), kFloat8E5M2);
  EXPECT_EQ(promote_types(kFloat8E4M3FN, kFloat8E5M2), kFloat16);
  EXPECT_EQ(promote_types(kFloat8E4M3FN, kBFloat16), kBFloat16);
  EXPECT_EQ(promote_types(kFloat16, kBFloat16), kFloat32);
  for (const internal::DTypeInfo& a : internal::kDTypes) {
    EXPECT_EQ(promote_types(a.dtype, kBool), a.dtype);
    EXPECT_EQ(promote_types(a.dtype, a.dtype), a.dtype);
    internal::visit_dtype(internal::real_dtype(a.dtype), [&]<class T>(T) {
      EXPECT_EQ(dtype_of<T>(), internal::real_dtype(a.dtype));
      EXPECT_EQ(sizeof(T) * (is_complex(a.dtype) ? 2 : 1), a.bytes);
    });
    for (const internal::DTypeInfo& b : internal::kDTypes) {
      const DType join = promote_types(a.dtype, b.dtype);
      EXPECT_EQ(promote_types(b.dtype, a.dtype), join);
      EXPECT_EQ(promote_types(a.dtype, join), join);
    }
  }
}

}  // namespace
}  // namespace lamina::test
