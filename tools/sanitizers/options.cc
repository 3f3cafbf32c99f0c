// The sanitizers' settings. ASAN_OPTIONS and its like override them.

// Lamina reports a failed allocation, and the tests ask for some that must fail.
//
// The runtimes guess where the thread-local variables of a loaded library lie, such as LLVM's. With
// glibc from 2.25 on, some guesses are wild addresses, at which the search for leaks crashes.
#define LAMINA_SHARED_OPTIONS "allocator_may_return_null=1:intercept_tls_get_addr=0"

// NOLINTBEGIN(readability-identifier-naming): the runtimes' names.
extern "C" {

// Short stacks for each allocation make the tests faster.
const char* __asan_default_options() {
  return LAMINA_SHARED_OPTIONS ":check_initialization_order=1:malloc_context_size=12";
}

const char* __ubsan_default_options() { return "print_stacktrace=1"; }

const char* __tsan_default_options() { return LAMINA_SHARED_OPTIONS ":halt_on_error=1"; }

// NVIDIA's compiler is not instrumented, so the atomics by which it shares its locks go unseen.
const char* __tsan_default_suppressions() { return "race:libnvrtc.so\n"; }
}
// NOLINTEND(readability-identifier-naming)
