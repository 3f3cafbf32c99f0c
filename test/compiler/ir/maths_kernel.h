// The elementary functions as generated loops, and their errors. The tests and bench/accuracy.cc
// share it.
#pragma once

#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/compiler/ir/lower.h"

namespace lamina::internal::ir {

struct MathsFunction {
  Library function;
  // The most that it may be off by.
  double ulps;
  // Where most of its arguments lie in practice.
  double low;
  double high;
  // The second argument is for pow.
  double (*in_double)(double, double);
  long double (*in_long_double)(long double, long double);
};

const std::vector<MathsFunction>& maths_functions();

std::vector<cpu::InstructionSet> available_instruction_sets();

// out[i] = body(x[i], y[i]), on the instruction set in use. T is float or double.
template <class T>
class MathsKernel {
 public:
  // Of arrays of that size. A size of 1 gives scalar code.
  MathsKernel(const std::function<Ref(Ref, Ref)>& body, int64_t size);
  MathsKernel(Library function, int64_t size);

  // The fast form, and then the exact one if that is needed. Returns whether it was.
  bool run(const T* x, const T* y, T* out) const;

  const Function& fast_form() const { return fast_; }

 private:
  int64_t size_;
  Function fast_;
  std::unique_ptr<MachineCode> code_;
};

// In units in the last place of the true value. It is infinite for a wrong NaN or a wrong sign.
template <class T>
double error_of(const MathsFunction& function, T x, T y, T result);

// Fills both with a mixture of usual arguments, arbitrary bits, and the function's hard cases.
template <class T>
void draw_arguments(const MathsFunction& function, std::mt19937_64& random, std::vector<T>& x,
                    std::vector<T>& y);

}  // namespace lamina::internal::ir
