#include "lamina/compiler/ir/verify.h"

#include <functional>

#include "gmock/gmock.h"
#include "lamina/compiler/ir/print.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

// Sums the counter of a loop.
Function counting(const std::function<void(Builder&, Ref counter)>& afterwards = [](Builder&, Ref) {
}) {
  Builder builder({});
  const Ref total = builder.variable(builder.integer(0));
  const Ref counter = builder.loop(builder.integer(0), builder.parameter(Parameter::kEnd), 2);
  builder.set(total, builder.get(total) + counter);
  builder.end();
  afterwards(builder, counter);
  builder.add(Op::kReturn, {}, convert(builder.get(total), Kind::kInt32));
  return builder.function();
}

TEST(Print, IndentsLoopsAndPutsConstantsInPlace) {
  EXPECT_EQ(to_text(counting()),
            "  %0: i64 = variable 0\n"
            "  %1: i64 = parameter end\n"
            "  %2: i64 = loop 0, %1, step 2\n"
            "    %3: i64 = get %0\n"
            "    %4: i64 = add %2, %3\n"
            "    set %0, %4\n"
            "  end\n"
            "  %5: i64 = get %0\n"
            "  %6: i32 = convert %5\n"
            "  return %6\n");
}

TEST(Verify, NamesWhatIsWrong) {
  EXPECT_NO_THROW(verify(counting()));
  const auto expect_refused = [](const std::function<void(Builder&, Ref)>& fault, const char* why) {
    EXPECT_THAT([&] { verify(counting(fault)); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(why)));
  };
  expect_refused([](Builder&, Ref counter) { -counter; }, "neg, uses a value that is not visible");
  expect_refused([](Builder& b, Ref) { apply(Op::kFloor, b.integer(1)); }, "wrong types");
  expect_refused([](Builder& b, Ref) { b.add(Op::kInside, {Kind::kBool}); }, "is not lowered");
  expect_refused([](Builder& b, Ref) { b.add(Op::kBreakIf, {}, b.constant({Kind::kBool}, 1)); },
                 "outside any loop");
  expect_refused([](Builder& b, Ref) { b.branch(b.constant({Kind::kBool}, 1)); },
                 "ends with its only return");
}

}  // namespace
}  // namespace lamina::internal::ir
