#include "lamina/test/fuzz/parsers.h"

#include <gtest/gtest.h>

#include <random>

#include "lamina/core/base/error.h"

namespace lamina::fuzz {
namespace {

TEST(Parsers, AcceptTheirSeedsAndSurviveDamageToThem) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  for (const auto& [name, parser] : parsers()) {
    int refused = 0;
    for (const std::string& seed : parser.seeds()) {
      EXPECT_NO_THROW(parser.use(seed)) << name;
      for (int trial = 0; trial < 200; ++trial) {
        std::string damaged = seed;
        damaged[random() % seed.size()] = seed[random() % seed.size()];
        if (trial % 4 == 0) damaged.resize(random() % seed.size());
        try {
          parser.use(damaged);
        } catch (const Error&) {
          ++refused;
        }
      }
    }
    EXPECT_GT(refused, 50) << name;
  }
}

}  // namespace
}  // namespace lamina::fuzz
