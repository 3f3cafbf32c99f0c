#include "lamina/distributed/mpi_process.h"

#include <cstdlib>

#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal {
namespace {

constinit std::mutex mutex;
constinit ProcessBound used;

bool holds(int (*question)(int*)) {
  int answer = 0;
  return question(&answer) == MPI_SUCCESS && answer != 0;
}

std::unique_lock<std::mutex> lock_unless_forked(const char* op) {
  if (used.is_inherited())
    fail(op, ": this process is a fork of a rank, and MPI does not work there");
  used.claim();
  return std::unique_lock(mutex);
}

// Why this thread may not call MPI, or null if it may.
const char* obstacle() {
  if (!holds(MPI_Initialized)) return "MPI has not been started. Call MPI_Init first.";
  if (holds(MPI_Finalized)) return "MPI has been ended by MPI_Finalize";
  int support = MPI_THREAD_SINGLE;
  MPI_Query_thread(&support);
  if (support >= MPI_THREAD_SERIALIZED || holds(MPI_Is_thread_main)) return nullptr;
  return "MPI was started for one thread, and this is another.\n"
         "  Ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more.";
}

// MPI_Finalize waits for every rank, and the others may be waiting for one that has failed. So a
// failed rank exits without it, and mpirun then ends the job.
void end_mpi(int status, void* /*unused*/) {
  if (used.is_inherited() || (status & 0xff) != 0) return;
  const std::lock_guard lock(mutex);
  if (!holds(MPI_Finalized)) MPI_Finalize();
}

}  // namespace

void start_mpi(const char* op) {
  const auto lock = lock_unless_forked(op);
  if (holds(MPI_Initialized)) return;
  int support = 0;
  check_mpi(op, MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &support));
  on_exit(end_mpi, nullptr);
}

std::unique_lock<std::mutex> lock_mpi(const char* op) {
  auto lock = lock_unless_forked(op);
  if (const char* const reason = obstacle()) fail(op, ": ", reason);
  return lock;
}

void check_mpi(const char* op, int status) {
  if (status == MPI_SUCCESS) return;
  char cause[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, cause, &length);
  fail(op, ": MPI failed: ", std::string(cause, length));
}

bool is_fork_of_rank() { return used.is_inherited(); }

void free_communicator(MPI_Comm communicator) noexcept {
  if (used.is_inherited()) return;
  const std::lock_guard lock(mutex);
  if (obstacle() == nullptr) MPI_Comm_free(&communicator);
}

}  // namespace lamina::internal
