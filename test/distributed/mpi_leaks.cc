// Open MPI never frees much of what it allocates. This tells its leaks from Lamina's.
#ifdef __SANITIZE_ADDRESS__
extern "C" {

// Its plugins stay loaded, so that their names are still known at exit.
int dlclose(void* /*library*/) { return 0; }

// The stack of a leak ends at vasprintf, which has no frame pointer. Lamina does not call it.
const char* __lsan_default_suppressions() {
  return "leak:libmpi.so\n"
         "leak:libopen-pal.so\n"
         "leak:libopen-rte.so\n"
         "leak:/mca_*.so\n"
         "leak:libhwloc.so\n"
         "leak:libpmix.so\n"
         "leak:__vasprintf_internal\n";
}
}
#endif
