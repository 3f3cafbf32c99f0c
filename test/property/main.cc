#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/str_join.h"
#include "lamina/test/property/search.h"

ABSL_FLAG(int64_t, count, 10000, "How many programs to run.");
ABSL_FLAG(uint64_t, seed, 0, "The first program's seed. The next ones count up from it.");
ABSL_FLAG(int64_t, failures, 10, "Stop after this many failures.");
ABSL_FLAG(bool, show, false, "Print the programs, and run none.");

int main(int argc, char** argv) try {
  namespace property = lamina::property;
  absl::SetProgramUsageMessage("Runs random programs under random stacks of transforms.");
  const bool only_flags = absl::ParseCommandLine(argc, argv).size() == 1;
  const int64_t count = absl::GetFlag(FLAGS_count);
  const int64_t failures = absl::GetFlag(FLAGS_failures);
  const uint64_t seed = absl::GetFlag(FLAGS_seed);
  if (!only_flags || count < 1 || failures < 1) {
    std::cerr << "Usage: search [--count=N] [--seed=S] [--failures=N] [--show], with N above 0\n";
    return 2;
  }
  if (absl::GetFlag(FLAGS_show)) {
    for (int64_t i = 0; i < count; ++i) {
      std::cout << source_of(property::random_experiment(seed + i)) << "\n";
    }
    return 0;
  }
  const property::Tally tally = property::search(seed, count, failures, std::cout);
  std::cout << "programs under 1 to 4 transforms: " << absl::StrJoin(tally.by_depth, ", ")
            << "\npoints replaced for a kink or an overflow: " << tally.unsettled << "\npassed "
            << tally.programs - tally.failures << " of " << tally.programs << "\n";
  return tally.failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 2;
}
