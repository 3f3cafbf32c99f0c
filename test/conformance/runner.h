// Runs conformance cases in every mode, and reports on them.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

// A mode is named for a way to run the program, such as "compile", and then for the derivative
// that it runs in that way, if any: "compile.vjp".
std::vector<std::string> mode_names();

class Runner {
 public:
  // Runs the cases whose id contains `filter`, in the modes that one of `modes` names in whole or
  // in part, or in all. Throws Failure on a word that names none. With `shows_guards`, it prints
  // each guard that keeps a symbolic graph from sizes at which its program runs.
  Runner(std::ostream& out, const std::vector<std::string>& modes, std::string filter,
         bool shows_guards = false);

  // Generates machine code for only one case in `every`. The others' plans call prebuilt kernels.
  void sample_generated_code(int every) { generated_every_ = every; }
  // Also runs the value and the vjp of one case in `every` as exported C++.
  void sample_exported_code(int every) { exported_every_ = every; }

  // Puts the inputs there, and expects the results there.
  void run_on(Device device) { device_ = device; }

  // Takes a case a line, and prints each failure. A malformed line is a case that failed.
  void run(std::istream& lines, const std::string& file_name);

  // Prints "passed N of M". True if there were cases and all passed.
  bool finish() const;

 private:
  bool passes(const Case& test);

  std::ostream& out_;
  std::vector<std::string> modes_;
  std::string filter_;
  bool shows_guards_;
  Device device_;
  int generated_every_ = 1;
  int exported_every_ = 0;
  int exported_ = 0;
  int unexported_ = 0;
  int passed_ = 0;
  int total_ = 0;
  int data_dependent_ = 0;
  // The cases that run at other sizes, and those that a symbolic graph served there.
  int resizable_ = 0;
  int replayed_ = 0;
  int served_calls_ = 0;
  int refused_calls_ = 0;
};

}  // namespace lamina::conformance
