#include "lamina/core/sym_int.h"

#include "lamina/core/error.h"

namespace lamina {

static_assert(sizeof(SymInt) == sizeof(int64_t) && std::is_trivially_copyable_v<SymInt>);

void internal::fail_integer_range() {
  fail("a size or an index overflows: it must lie between -2^62 and 2^63 - 1");
}

void internal::fail_division_by_zero() { fail("a size or an index is divided by zero"); }

std::ostream& operator<<(std::ostream& out, SymInt value) {
  return out << static_cast<int64_t>(value);
}

}  // namespace lamina
