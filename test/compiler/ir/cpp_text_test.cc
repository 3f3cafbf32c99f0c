// Builds printed functions with the system's compiler, or the one that CXX names, and compares
// what they write with what the JIT's code writes.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/ir/maths.h"
#include "lamina/core/base/error.h"
#include "lamina/test/compiler/ir/maths_kernel.h"

namespace lamina::internal::ir {
namespace {

constexpr Kind kKinds[] = {Kind::kBool, Kind::kInt32, Kind::kInt64, Kind::kFloat32, Kind::kFloat64};
constexpr int kInputSize = 256;
constexpr int kOutputSize = 4096;

// Arguments 0 to 4 are inputs of each kind, and 5 to 9 are outputs.
class Program {
 public:
  Program() : builder(*jit_target()) {}

  Ref load(Type type, Ref offset, int64_t more = 0) {
    return builder.add(Op::kLoad, type, pointer(static_cast<int>(type.kind)), offset, {}, more);
  }

  void show(Ref value) {
    const int kind = static_cast<int>(value.kind());
    builder.add(Op::kStore, {}, pointer(5 + kind), builder.integer(0), value, shown_[kind]);
    shown_[kind] += value.type().lanes;
    ASSERT_LE(shown_[kind], kOutputSize);
  }

  Function finish() {
    const Ref status = convert(builder.parameter(Parameter::kPiece), Kind::kInt32);
    builder.add(Op::kReturn, {}, status);
    return builder.function();
  }

  Builder builder;

 private:
  Ref pointer(int place) { return builder.add(Op::kArgument, {Kind::kPointer}, {}, {}, {}, place); }

  int64_t shown_[5] = {};
};

void show_float_ops(Program& program, Ref x, Ref y) {
  for (const Op op : {Op::kNeg, Op::kAbs, Op::kSqrt, Op::kFloor, Op::kCeil, Op::kRound}) {
    program.show(apply(op, x));
  }
  for (const Op op : {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv}) program.show(apply(op, x, y));
  program.show(apply(Op::kFma, x, y, -(x * y)));
  program.show(x * y + x);
  program.show(library(library_named("fmod"), x, y));
  program.show(to_bits(x));
  for (const double constant : {-0.0, -0.1, 1e-40, 1e-320, -HUGE_VAL, std::nan("")}) {
    program.show(select(x < y, x.like(constant), y));
  }
}

void show_integer_ops(Program& program, Ref x, Ref y) {
  for (const Op op : {Op::kAdd, Op::kSub, Op::kMul}) program.show(apply(op, x, y));
  for (const Op op : {Op::kDiv, Op::kRem}) program.show(apply(op, x, (y & -4) | 2));
  for (const Op op : {Op::kShiftLeft, Op::kShiftRight, Op::kShiftRightSigned}) {
    program.show(apply(op, x, y & (8 * bytes_of(x.kind()) - 1)));
  }
  program.show(-x);
  program.show(from_bits(x));
  program.show(x ^ x.like_bits(x.kind() == Kind::kInt32 ? INT32_MIN : INT64_MIN));
  if (x.type().lanes > 1) program.show(x + program.builder.add(Op::kLanes, x.type()));
}

void show_lane_ops(Program& program, Ref x, Ref scalar) {
  Builder& builder = program.builder;
  const auto [kind, lanes] = x.type();
  program.show(builder.add(Op::kSplat, x.type(), scalar));
  for (const int64_t which : {0, 1}) {
    program.show(builder.add(Op::kHalf, {kind, lanes / 2}, x, {}, {}, which));
    program.show(builder.add(Op::kExtract, {kind}, x, {}, {}, which * (lanes - 1)));
    program.show(builder.add(Op::kInsert, x.type(), x, scalar, {}, which * (lanes - 1)));
  }
}

Function every_op(int lanes) {
  Program program;
  const Ref begin = program.builder.parameter(Parameter::kBegin);
  std::vector<Ref> conditions;
  for (const Kind kind : kKinds) {
    const Ref x = program.load({kind, lanes}, begin);
    const Ref y = program.load({kind, lanes}, begin, 33);
    for (const Op op : {Op::kEq, Op::kNe, Op::kLt, Op::kLe}) program.show(compare(op, x, y));
    if (bytes_of(kind) > 1) conditions.push_back(x < y);
    if (is_float(kind)) show_float_ops(program, x, y);
    if (!is_float(kind)) program.show((x & y) ^ (x | y) ^ 1);
    if (!is_float(kind) && kind != Kind::kBool) show_integer_ops(program, x, y);
    if (lanes > 1) show_lane_ops(program, x, program.load({kind}, begin, 7));
    const Ref fits = is_float(kind) ? select(abs(x) < 1e9, x, x.like(0)) : x;
    for (const Kind to : kKinds) program.show(convert(is_float(to) ? x : fits, to));
  }
  // Masks of either width meet each other, and values of the other.
  program.show(conditions[0] & conditions[3]);
  program.show(conditions[1] < conditions[2]);
  for (const Ref condition : {conditions[2], conditions[3]}) {
    for (const Kind kind : kKinds) {
      const Ref x = program.load({kind, lanes}, begin);
      program.show(select(condition, x, x.like(1)));
      program.show(convert(condition, kind));
    }
  }
  return program.finish();
}

Function loops_and_branches() {
  Program program;
  Builder& builder = program.builder;
  const Type type = {Kind::kFloat32, 8};
  const Ref total = builder.variable(builder.constant(type, 0));
  const Ref seen = builder.variable(builder.constant({Kind::kBool, 8}, 0));
  const Ref count = builder.variable(builder.integer(0));
  builder.set(builder.variable(builder.integer(0)), builder.integer(1));
  const Ref begin = builder.parameter(Parameter::kBegin);
  const Ref scratch = builder.parameter(Parameter::kScratch);
  const Ref i = builder.loop(builder.integer(-3), builder.parameter(Parameter::kEnd), 2);
  const Ref j = builder.loop(builder.integer(0), builder.integer(9));
  const Ref x = program.load(type, i + j + begin, 3);
  builder.branch(program.load({Kind::kBool}, j + begin));
  builder.set(total, builder.get(total) + select(abs(x) < 100, x, x.like(0.25)));
  builder.otherwise();
  builder.set(seen, builder.get(seen) ^ (convert(x, Kind::kFloat64) < 0));
  builder.add(Op::kBreakIf, {}, j > i);
  builder.end();
  builder.set(count, builder.get(count) + i);
  builder.end();
  builder.end();
  builder.add(Op::kStore, {}, scratch, builder.integer(2), builder.get(total), -1);
  program.show(builder.add(Op::kReload, {Kind::kFloat32, 4}, scratch, builder.integer(3)));
  program.show(builder.get(seen));
  program.show(builder.get(count));
  return program.finish();
}

// The softmax of a chain of elementary functions, through the lowering.
Function lowered_rows(Kind kind, bool fast) {
  Nest nest;
  nest.extents = {4, 37};
  nest.row_axis = 1;
  for (int id = 0; id < 10; ++id) nest.place({Argument::kBuffer, id});
  nest.accesses = {{static_cast<int>(kind), {37, 1}}, {5 + static_cast<int>(kind), {37, 1}}};
  Builder builder(*jit_target());
  const Ref here = builder.integer(0);
  Ref x = builder.add(Op::kRead, {kind}, here, {}, {}, 0);
  x = elementary(Library::kSin, select(abs(x) < HUGE_VAL, x, x.like(0)));
  x = elementary(Library::kExp, elementary(Library::kTanh, x));
  const Ref sum = builder.add(Op::kReduce, {kind}, x, {}, {}, static_cast<int64_t>(Combine::kSum));
  builder.add(Op::kWrite, {}, here, elementary(Library::kLog, x / sum), {}, 1);
  nest.body = builder.function();
  return lower(nest, builder.target(), fast).function;
}

struct Buffers {
  explicit Buffers(int size) : bools(size), ints(size), longs(size), floats(size), doubles(size) {}

  void add_addresses(std::vector<int64_t>& arguments) {
    for (void* data : std::initializer_list<void*>{bools.data(), ints.data(), longs.data(),
                                                   floats.data(), doubles.data()}) {
      arguments.push_back(reinterpret_cast<intptr_t>(data));
    }
  }

  std::vector<uint8_t> bools;
  std::vector<int32_t> ints;
  std::vector<int64_t> longs;
  std::vector<float> floats;
  std::vector<double> doubles;
};

Buffers inputs() {
  const double special[] = {0, -0.0, 0.5, -2.5, 1e-42, 1e30, HUGE_VAL, -HUGE_VAL, std::nan("")};
  const int64_t extreme[] = {0, -1, INT32_MIN, INT32_MAX, INT64_MIN, INT64_MAX};
  std::mt19937_64 random(3);
  Buffers in(kInputSize);
  for (int i = 0; i < kInputSize; ++i) {
    const bool usual = random() % 3 != 0;
    in.bools[i] = random() % 2;
    in.longs[i] = usual ? static_cast<int64_t>(random()) : extreme[random() % std::size(extreme)];
    in.ints[i] = static_cast<int32_t>(in.longs[i]);
    in.doubles[i] =
        usual ? static_cast<double>(in.longs[i]) * 0x1p-59 : special[random() % std::size(special)];
    in.floats[i] = static_cast<float>(in.doubles[i]);
  }
  return in;
}

// Where two arrays first differ in more than a NaN's bits, or -1.
template <class T>
int first_difference(const std::vector<T>& a, const std::vector<T>& b) {
  for (int i = 0; i < std::ssize(a); ++i) {
    const bool same = a[i] == b[i] && std::signbit(a[i]) == std::signbit(b[i]);
    if (!same && !(std::isnan(a[i]) && std::isnan(b[i]))) return i;
  }
  return -1;
}

void expect_same_results(Code printed, Code compiled, int64_t frame_bytes) {
  Buffers in = inputs();
  for (int64_t begin = 0; begin < 100; ++begin) {
    Buffers out[2] = {Buffers(kOutputSize), Buffers(kOutputSize)};
    int32_t status[2];
    for (const int way : {0, 1}) {
      std::vector<int64_t> arguments;
      in.add_addresses(arguments);
      out[way].add_addresses(arguments);
      std::vector<double> scratch(frame_bytes / 8 + kOutputSize);
      status[way] = (way == 0 ? printed : compiled)(arguments.data(), -5, begin, 4,
                                                    scratch.data() + frame_bytes / 8);
    }
    ASSERT_EQ(status[0], status[1]);
    ASSERT_EQ(first_difference(out[0].bools, out[1].bools), -1);
    ASSERT_EQ(first_difference(out[0].ints, out[1].ints), -1);
    ASSERT_EQ(first_difference(out[0].longs, out[1].longs), -1);
    ASSERT_EQ(first_difference(out[0].floats, out[1].floats), -1);
    ASSERT_EQ(first_difference(out[0].doubles, out[1].doubles), -1);
  }
}

class CppText : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override {
    cpu::use_instruction_set(GetParam());
    ASSERT_TRUE(jit_target());
  }
  void TearDown() override { cpu::use_instruction_set(before_); }

  // Undefined behaviour traps if `checked`.
  static void expect_same_as_jit(const std::vector<Function>& functions, bool checked) {
    std::string source = cpp_prelude() + cpp_prelude();
    std::string names;
    std::vector<const Function*> pointers;
    for (const Function& function : functions) {
      const std::string name = absl::StrCat("kernel", pointers.size());
      absl::StrAppend(&source, cpp_text(function, name));
      absl::StrAppend(&names, name, ", ");
      pointers.push_back(&function);
    }
    static int files = 0;
    const std::string path = absl::StrCat(testing::TempDir(), "printed", files++);
    std::ofstream(path + ".cc") << source << "decltype(&kernel0) kernels[] = {" << names << "};\n";

    const char* const set_flags[] = {"", "-mavx2 -mfma", "-mavx512f -mavx512dq -mfma"};
    const char* compiler = std::getenv("CXX");
    const std::string command = absl::StrCat(
        compiler != nullptr ? compiler : "g++", " -std=c++17 -Wall -Wextra -Werror -shared -fPIC ",
        checked ? "-O0 -fsanitize=undefined -fsanitize-undefined-trap-on-error " : "-O2 ",
        std::string(kCppFlags), " ", set_flags[static_cast<int>(GetParam())], " ", path, ".cc -o ",
        path, ".so");
    ASSERT_EQ(std::system(command.c_str()), 0) << command;
    const std::unique_ptr<void, int (*)(void*)> library(dlopen((path + ".so").c_str(), RTLD_NOW),
                                                        dlclose);
    ASSERT_TRUE(library) << dlerror();
    const auto* printed = static_cast<const Code*>(dlsym(library.get(), "kernels"));
    const MachineCode compiled(pointers, *jit_target());
    for (size_t i = 0; i < functions.size(); ++i) {
      SCOPED_TRACE(absl::StrCat("kernel", i));
      expect_same_results(printed[i], compiled[i], compiled.frame_bytes(i));
    }
  }

 private:
  cpu::InstructionSet before_ = cpu::instruction_set();
};

INSTANTIATE_TEST_SUITE_P(On, CppText, testing::ValuesIn(available_instruction_sets()),
                         [](const auto& test) { return cpu::name_of(test.param); });

TEST_P(CppText, GivesTheBitsOfTheJitForEveryOp) {
  expect_same_as_jit({every_op(1), every_op(2), every_op(16), loops_and_branches()}, false);
}

TEST_P(CppText, GivesTheBitsOfTheJitForLoweredNests) {
  expect_same_as_jit({lowered_rows(Kind::kFloat32, true), lowered_rows(Kind::kFloat64, false)},
                     false);
}

TEST_P(CppText, HasNoUndefinedBehaviour) {
  expect_same_as_jit({every_op(1), every_op(4), loops_and_branches()}, true);
}

TEST(CppTextOfANest, IsRefused) {
  Builder builder({});
  builder.add(Op::kWrite, {}, builder.integer(0), builder.integer(1));
  EXPECT_THROW(cpp_text(builder.function(), "kernel"), Error);
}

}  // namespace
}  // namespace lamina::internal::ir
