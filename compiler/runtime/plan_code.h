// PlanCode: all the generated code of one schedule, ready to run on its device.
#pragma once

#include <deque>

#include "lamina/compiler/fusion/region.h"
#include "lamina/compiler/runtime/accelerator.h"
#include "lamina/compiler/runtime/launch.h"

namespace lamina::internal {

// Many threads may run it at once.
class PlanCode {
 public:
  using Buffers = absl::Span<std::byte* const>;

  struct CompiledRegion {
    fusion::Region region;
    // Null where the host has no generated code, and interprets the function.
    ir::Code code = nullptr;
    // By call: the number of its kernel, if it runs one.
    std::vector<size_t> kernels;
  };

  // `schedule` must outlive it, and its symbols be in scope. With `runs_once`, the exact forms are
  // compiled now, since a call could not start again if that failed later. May throw ir::NoCode.
  PlanCode(const fusion::Schedule& schedule, Device device, std::optional<ir::Target> target,
           bool runs_once);

  // Otherwise each is compiled when the data first needs it. May throw ir::NoCode.
  void compile_exact_forms() const;

  // For a step of the schedule itself: the number of its kernel, or its region.
  size_t kernel_of(size_t step) const { return numbers_[step]; }
  const CompiledRegion& region_of(size_t step) const { return regions_[numbers_[step]]; }

  // Returns false if the kernel could not give its result.
  bool run(size_t kernel, Buffers buffers, SymbolValues& sizes) const {
    return on_device_ == nullptr ? launchers_[kernel](buffers.data(), sizes)
                                 : on_device_->run(kernel, buffers, sizes);
  }

  Device device() const { return device_; }
  // On the CPU only the first is there, and on another device only the second.
  const Launcher& launcher(size_t kernel) const { return launchers_[kernel]; }
  const DeviceKernels* on_device() const { return on_device_.get(); }

 private:
  void compile_for_host(absl::Span<const fusion::FusedKernel* const> kernels, ir::Target target);

  const Device device_;
  std::vector<size_t> numbers_;
  std::vector<CompiledRegion> regions_;
  std::optional<ir::MachineCode> machine_code_;
  std::deque<KernelEntry> entries_;
  std::vector<Launcher> launchers_;
  std::unique_ptr<const DeviceKernels> on_device_;
};

}  // namespace lamina::internal
