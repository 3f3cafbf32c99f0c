// The MPI side of a Group: moving plain tensors, and seeing that the ranks agree on what they do.
#pragma once

#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/backends/transport/transport.h"
#include "lamina/distributed/distributed.h"

namespace lamina::internal {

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
  // Returns once the request is complete. If it throws, the group is broken, and MPI may go on
  // using the request's memory.
  MPI_Status wait(const char* op, MPI_Request request, double timeout_seconds);
  // Gives every rank's `own`, or throws if one does not come in time.
  template <class Message>
  std::vector<Message> gather(const char* op, const Message& own);
  void compare_calls(const Transfer& transfer, const TensorType& x);
  // Runs `action` on every rank, and throws on all if it does on any.
  void together(const char* op, absl::FunctionRef<void()> action);
  // Takes the process-wide lock on GPU transfers, which one group holds at a time.
  std::unique_lock<std::mutex> take_turn(const char* op);
  void link(const char* op, Device device);
  void move_on_device(const Transfer& transfer, const Dense& input, const Dense& output);
  void move_on_host(const Transfer& transfer, const Dense& input, const Dense& output);

  const distributed::GroupOptions options_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::mutex mutex_;
  // Set if a message is still in flight that will never be waited for.
  bool broken_ = false;
  // It is made by the first op on a GPU.
  std::unique_ptr<DeviceLink> link_;
  std::optional<Device> linked_device_;
};

}  // namespace lamina::internal
