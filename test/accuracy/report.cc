// report COUNT FILE [FUNCTION...] prints where each function is least accurate, over COUNT points
// of each dtype. It writes the points, the right answers and those errors to FILE, which
// judge_peers.py reads.
#include <cstdlib>
#include <iostream>

#include "lamina/io/io.h"
#include "lamina/lamina.h"
#include "test/accuracy/oracle.h"

int main(int argc, char** argv) try {
  using namespace lamina;
  const int count = argc >= 3 ? std::stoi(argv[1]) : 0;
  if (count <= 0 || count % 2 != 0) {
    std::cerr << "Usage: " << argv[0] << " EVEN_COUNT FILE.npz [FUNCTION...]\n";
    return EXIT_FAILURE;
  }
  std::map<std::string, Tensor> arrays;
  for (const test::Judged& function : test::judged_functions()) {
    if (argc > 3 && std::count(argv + 3, argv + argc, function.name) == 0) continue;
    for (const DType dtype : test::kSweptDTypes) {
      const test::Sweep sweep(function, dtype, count, /*seed=*/2);
      const auto worst = test::worst_errors(function, sweep);
      const std::string key = internal::text(function.name, ":", dtype, ":");
      arrays[key + "points"] = sweep.points;
      for (size_t order = 0; order < 3; ++order) {
        arrays[internal::text(key, "exact", order)] = sweep.exact[order];
        arrays[internal::text(key, "units", order)] = sweep.units[order];
        const test::Finding& found = worst[order];
        arrays[internal::text(key, "lamina", order)] =
            tensor(std::vector{found.error, static_cast<double>(found.lost_points.size())});
        std::cout << function.name << ' ' << dtype << ' ' << order << ' ' << found.error << ' '
                  << found.where << '\n';
        if (!found.lost_inside_range.empty())
          std::cout << "  lost: " << found.lost_inside_range << '\n';
      }
    }
  }
  io::save_npz(argv[2], arrays);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
