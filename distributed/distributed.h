// Collective ops over MPI, and over NCCL for CUDA tensors. They differentiate, batch, trace and
// compile like any other.
//
//   const distributed::Group group(my_communicator);
//   Tensor mean_gradient = all_reduce(gradient, group, distributed::Reduction::kMean);
//
// Every rank of the group must make the same calls in the same order, under the same transforms. A
// derivative is that of the sum of what all the ranks return, by this rank's arguments.
#pragma once

#ifndef OMPI_SKIP_MPICXX
// Open MPI's C++ bindings would need a library of their own.
#define OMPI_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <memory>
#include <optional>

#include "lamina/core/tensor.h"

namespace lamina {
namespace internal {
class Communicator;
}  // namespace internal

namespace distributed {

// How a Group guards against ranks that are out of step. Every rank must pass the same options.
struct GroupOptions {
  // Before each op the ranks compare their calls, and all throw if they differ. It costs one small
  // message from each rank to each. On GPUs a second one orders the ops of different groups.
  bool check = true;
  // How long an op waits for the other ranks. After that the group is broken.
  double timeout_seconds = 1800;
};

// The ranks that take part. It is a cheap handle, for one thread at a time.
class Group {
 public:
  // Works on a duplicate of `communicator`, so its messages never meet the program's own. All the
  // ranks of `communicator` must call this.
  explicit Group(MPI_Comm communicator, const GroupOptions& options = {});

  // All the processes. If the program has not started MPI, this does, and ends it at exit. An exit
  // with a failure ends the whole job.
  static Group world(const GroupOptions& options = {});

  // This process's number, from 0, and how many there are.
  int rank() const;
  int size() const;

  // Groups are equal if one is a copy of the other. So one can be an argument of `compile`.
  friend bool operator==(const Group&, const Group&) = default;

  // The rest is for Lamina's own use.
  const std::shared_ptr<internal::Communicator>& communicator() const { return communicator_; }

 private:
  std::shared_ptr<internal::Communicator> communicator_;
};

// How `all_reduce` combines the ranks' elements.
enum class Reduction : uint8_t { kSum, kMean, kMax, kMin };

// Combines the ranks' tensors element by element, and gives each rank the result.
Tensor all_reduce(const Tensor& x, const Group& group, Reduction reduction = Reduction::kSum);

// Joins the ranks' tensors, which have one shape, along `dim` in the order of the ranks.
Tensor all_gather(const Tensor& x, const Group& group, int64_t dim = 0);

// Sums the ranks' tensors, cuts `dim` into equal parts, and gives each rank its own.
Tensor reduce_scatter(const Tensor& x, const Group& group, int64_t dim = 0);

// The root's tensor. Those of the other ranks give only the type.
Tensor broadcast(const Tensor& x, const Group& group, int root = 0);

// The two neighbours of a rank in an `exchange`. One at the edge of a domain may lack either.
struct Neighbours {
  std::optional<int> to;
  std::optional<int> from;
  // The size of dim 0 of what arrives, if it is not that of what is sent.
  std::optional<SymInt> rows;
};

// Sends `x` to one rank, and gives what another has sent, or zeros. Every rank must call it.
Tensor exchange(const Tensor& x, const Group& group, const Neighbours& neighbours);

}  // namespace distributed
}  // namespace lamina
