// This process's use of MPI as a whole: its start, its end, and which threads may call it when.
#pragma once

#include <mutex>

#include "lamina/distributed/distributed.h"

namespace lamina::internal {

// Starts MPI unless the program has, and then ends it when the process exits with success.
void start_mpi(const char* op);

// Hold this lock for every MPI call, so that MPI_THREAD_SERIALIZED is enough for any number of
// threads. A call under it must not wait for another rank, whose threads may come in another order.
// Throws where MPI would end the process or corrupt its state.
std::unique_lock<std::mutex> lock_mpi(const char* op);

// With the lock held: throws unless `status` is success.
void check_mpi(const char* op, int status);

// Whether this process is a fork of one that had used MPI. It is no rank, and must not call MPI.
bool is_fork_of_rank();

// Does nothing where MPI cannot be called.
void free_communicator(MPI_Comm communicator) noexcept;

}  // namespace lamina::internal
