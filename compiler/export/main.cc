// The program behind lamina_traced_library: it writes a header and a source file.
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "lamina/compiler/export/export.h"

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: " << argv[0] << " HEADER SOURCE\n";
    return EXIT_FAILURE;
  }
  try {
    const std::vector<lamina::ExportedCpp> functions = lamina::exported_functions();
    std::ofstream header(argv[1]);
    std::ofstream source(argv[2]);
    header << "// Written by Lamina.\n#pragma once\n";
    for (const lamina::ExportedCpp& function : functions) {
      header << '\n' << function.header;
      source << function.source << '\n';
    }
    if (header.flush() && source.flush()) return EXIT_SUCCESS;
    std::cerr << "cannot write " << argv[1] << " and " << argv[2] << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  return EXIT_FAILURE;
}
