#include "lamina/backends/cpu/loops/libmvec.h"

#include <string>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/shared_library.h"

namespace lamina::internal::cpu {

#if defined(__x86_64__) && defined(__GLIBC__)

void* find_vector_function(const char* name, int operands, int lanes, bool is_float) {
  const SharedLibrary& library = lasting([] { return SharedLibrary::load("libmvec.so.1"); });
  // The x86-64 vector function ABI: b is SSE, d is AVX2 and e is AVX-512.
  const int bytes = lanes * (is_float ? 4 : 8);
  std::string symbol = bytes == 64 ? "_ZGVeN" : (bytes == 32 ? "_ZGVdN" : "_ZGVbN");
  symbol.append(std::to_string(lanes)).append(operands, 'v').append("_").append(name);
  if (is_float) symbol += 'f';
  return library.find(symbol.c_str());
}

#else

void* find_vector_function(const char* /*name*/, int /*operands*/, int /*lanes*/,
                           bool /*is_float*/) {
  return nullptr;
}

#endif

}  // namespace lamina::internal::cpu
