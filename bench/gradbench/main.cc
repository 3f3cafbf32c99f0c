#include <cstdlib>
#include <iostream>

#include "bench/gradbench/protocol.h"

int main() try {
  std::ios::sync_with_stdio(false);
  gradbench::serve(std::cin, std::cout);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
