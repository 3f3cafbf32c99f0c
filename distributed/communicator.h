// The MPI side of a Group: moving plain tensors, and seeing that the ranks agree on what they do.
#pragma once

#include <mutex>

#include "lamina/distributed/distributed.h"

namespace lamina::internal {

// One rank's part in a collective op.
struct Transfer {
  enum Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce, kExchange };
  static constexpr const char* kNames[] = {"all_reduce", "all_gather",     "reduce_scatter",
                                           "broadcast",  "reduce_to_root", "exchange"};
  static constexpr int kNobody = -1;

  bool sums() const { return kind == kAllReduce || kind == kReduceScatter || kind == kReduce; }

  Kind kind;
  // For an op with a root, both are that.
  int to = kNobody;
  int from = kNobody;
  // For an exchange, the size of dim 0 of what arrives.
  SymInt rows = 0;
};

class Communicator {
 public:
  Communicator(MPI_Comm original, const distributed::GroupOptions& options);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }

  // The type of the result. Throws if the op cannot take `x`.
  TensorType infer(const Transfer& transfer, const TensorType& x) const;

  // `x` is dense.
  Tensor run(const Transfer& transfer, const Tensor& x);

 private:
  void compare_calls(const Transfer& transfer, const TensorType& x);
  void move(const Transfer& transfer, const Tensor& x, const Tensor& y);

  const distributed::GroupOptions options_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::mutex mutex_;
  // A message is still under way that will never be waited for.
  bool broken_ = false;
};

}  // namespace lamina::internal
