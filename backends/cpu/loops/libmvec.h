// glibc's vector maths library. It is loaded at run time, so programs link and run without it.
#pragma once

#include <string>

namespace lamina::internal::cpu {

// The version of the <math.h> function `name` ("sin", for sinf too) that takes `operands` vectors
// of `lanes` floats or doubles. Null if the system has none.
void* find_vector_function(const char* name, int operands, int lanes, bool is_float);

// The name of its symbol.
std::string vector_function_name(const char* name, int operands, int lanes, bool is_float);

}  // namespace lamina::internal::cpu
