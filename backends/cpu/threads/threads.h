// The one pool of threads, which eager kernels and generated code share.
//
// Its workers start when work first needs them, and sleep soon after it ends. Any thread may call
// in, also after fork() and during static destruction. No result depends on the number of threads.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace lamina {

// How many threads one op may use, the caller's included, for the whole process. The default is the
// number of processors that the process's affinity mask and its cgroup's quota allow.
void set_num_threads(int count);
int get_num_threads();

namespace internal::cpu {

int thread_count();

// Calls `body` on chunks that cover [0, count) once, each starting at a multiple of `grain`, and
// returns when all are done. Where the chunks end depends on the threads, so a result must not.
//
// Makes the single call body(0, count) on this thread if count <= grain, if there is one thread, in
// a RealTimeScope, or if the pool is in use, by another caller or further up this stack. If chunks
// throw, the exception of the earliest is rethrown, and later chunks may not have run.
void parallel_for(int64_t count, int64_t grain,
                  absl::FunctionRef<void(int64_t begin, int64_t end)> body);

}  // namespace internal::cpu
}  // namespace lamina
