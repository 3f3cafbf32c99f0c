#include "lamina/examples/common/text_file.h"

#include <gmock/gmock.h>

namespace examples {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(TextFile, ReadsEveryEncodingAndLineEndingAlike) {
  for (const std::string& bytes :
       {"a 1\n\nb\n"s, "a 1\r\n\r\nb"s, "a 1\r\rb\r\x1A"s, "\uFEFF  a\t\u00A01 \n \t\nb\n\n\n"s,
        "\xFF\xFE"s + "a\0 \0001\0\n\0\n\0b\0"s, "\xFE\xFF\0a\0\xA0\0001\0\n\0\n\0b"s}) {
    const TextFile file("f", bytes);
    ASSERT_EQ(file.lines().size(), 2);
    EXPECT_THAT(file.lines()[0].words, ElementsAre("a", "1"));
    EXPECT_THAT(file.lines()[1].words, ElementsAre("b"));
    EXPECT_EQ(file.lines()[1].number, 3);
  }
}

TEST(TextFile, ReadsNumbersAsProgramsWriteThem) {
  for (const char* word : {"-0.25", "-.25", "-25E-2", "-2.5D-01", "-2.5*^-1", "\u22120.25"}) {
    const TextFile file("f", word);
    EXPECT_EQ(file.number(file.lines()[0], 0, "x"), -0.25) << word;
  }
}

TEST(TextFile, RefusesWhatIsNotAFiniteNumber) {
  for (const std::string word : {"1,5", "1.5cm", "nan", "inf", "1e999", "0x1D", "-"}) {
    const TextFile file("f", "\n" + word);
    EXPECT_THAT([&] { file.number(file.lines()[0], 0, "x"); },
                ThrowsMessage<std::runtime_error>(HasSubstr("f, line 2: x is \"" + word)));
  }
}

TEST(TextFile, SaysWhyAFileCannotBeRead) {
  EXPECT_THAT([] { TextFile::open("no/such/file"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("No such file")));
  EXPECT_THAT([] { TextFile::open("."); }, ThrowsMessage<std::runtime_error>(HasSubstr("folder")));
  EXPECT_THAT([] { TextFile("f", " \n"); }, ThrowsMessage<std::runtime_error>(HasSubstr("empty")));
}

}  // namespace
}  // namespace examples
