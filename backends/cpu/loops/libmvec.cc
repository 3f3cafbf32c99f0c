#include "lamina/backends/cpu/loops/libmvec.h"

#include <string>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/shared_library.h"

namespace lamina::internal::cpu {

std::string vector_function_name(const char* name, int operands, int lanes, bool is_float) {
  // The vector function ABIs: n is NEON, b is SSE, d is AVX2 and e is AVX-512.
#ifdef __aarch64__
  std::string symbol = "_ZGVnN";
#else
  const int bytes = lanes * (is_float ? 4 : 8);
  std::string symbol = bytes == 64 ? "_ZGVeN" : (bytes == 32 ? "_ZGVdN" : "_ZGVbN");
#endif
  symbol.append(std::to_string(lanes)).append(operands, 'v').append("_").append(name);
  return is_float ? symbol + 'f' : symbol;
}

void* find_vector_function(const char* name, int operands, int lanes, bool is_float) {
  const SharedLibrary& library = lasting([] { return SharedLibrary::load("libmvec.so.1"); });
  return library.find(vector_function_name(name, operands, lanes, is_float).c_str());
}

}  // namespace lamina::internal::cpu
