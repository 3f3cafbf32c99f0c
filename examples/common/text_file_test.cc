#include "lamina/examples/common/text_file.h"

#include <gmock/gmock.h>

namespace examples {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(TextFile, ReadsAByteOrderMarkAndEveryLineEndingAlike) {
  for (const char* bytes :
       {"a 1\n\nÅ\n", "a 1\r\n\r\nÅ", "a 1\r\rÅ\r", "\uFEFF  a\t1 \n \t\nÅ\n\n\n"}) {
    const TextFile file("f", bytes);
    ASSERT_EQ(file.lines().size(), 2);
    EXPECT_THAT(file.lines()[0].words, ElementsAre("a", "1"));
    EXPECT_THAT(file.lines()[1].words, ElementsAre("Å"));
    EXPECT_EQ(file.lines()[1].number, 3);
  }
}

TEST(TextFile, RefusesWhatIsNotUtf8) {
  const std::pair<std::string, const char*> cases[] = {
      {"\xFF\xFE"
       "a\0\n\0"s,
       "f, line 1: the byte \\xff is not UTF-8 text. If the file is in UTF-16"},
      {"a\0\n\0"s, "line 1: the byte \\x00"},
      {"a\r\n1 \xC5 2\r\n", "line 2: the byte \\xc5"},
      {"a\n\n\xC3", "line 3: the byte \\xc3"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { TextFile("f", bad.first); },
                ThrowsMessage<std::runtime_error>(HasSubstr(bad.second)));
  }
}

TEST(TextFile, ReadsNumbersAsProgramsWriteThem) {
  for (const char* word : {"-0.25", "-.25", "-25E-2", "-2.5D-01"}) {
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
  const TextFile typeset("f", "\u22120.25");
  EXPECT_THAT([&] { typeset.number(typeset.lines()[0], 0, "x"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not ASCII")));
}

TEST(TextFile, SaysWhyAFileCannotBeRead) {
  EXPECT_THAT([] { TextFile::open("no/such/file"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("No such file")));
  EXPECT_THAT([] { TextFile::open("."); }, ThrowsMessage<std::runtime_error>(HasSubstr("folder")));
  EXPECT_THAT([] { TextFile("f", " \n"); }, ThrowsMessage<std::runtime_error>(HasSubstr("empty")));
}

}  // namespace
}  // namespace examples
