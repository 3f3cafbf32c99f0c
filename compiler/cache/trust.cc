#include "lamina/compiler/cache/trust.h"

#include <algorithm>
#include <cstring>

#include "lamina/core/types/host_state.h"
#include "lamina/ops/random.h"

namespace lamina::internal {

TrustInquiry::TrustInquiry(Captures captures, FunctionState function)
    : captures_(captures), function_(function) {
  // Create the default generator now, since creating it later would count as a use of host state.
  default_generator();
  host_state_uses_ = host_state_uses;
  const auto* const bytes = static_cast<const std::byte*>(function.bytes);
  if (captures == Captures::kAuto) bytes_before_.assign(bytes, bytes + function.size);
}

// A function object whose only pointers are tensor handles can reach no mutable state except those
// tensors' elements. If one call left its bytes unchanged, so will every call like it.
const char* TrustInquiry::objection(const BoundCall& call, size_t input_count) const {
  if (captures_ == Captures::kChecked) return "Captures::kChecked asks for it";
  if (host_state_uses != host_state_uses_) {
    return "it makes, seeds or reads a generator, or sets a module's mode or the default dtype";
  }
  if (!call.run.escaped.empty()) return "it stores a tensor outside its arguments and its result";
  if (captures_ != Captures::kAuto || function_.is_graph) return nullptr;

  const auto* const bytes = static_cast<const std::byte*>(function_.bytes);
  if (!std::equal(bytes_before_.begin(), bytes_before_.end(), bytes)) {
    return "it changes its own captures";
  }
  std::vector<const void*> captured;
  for (size_t i = input_count; i < call.own_sources; ++i)
    captured.push_back(&call.run.sources[i].impl());
  for (const KeySource& key : call.keys.sources()) {
    std::erase(captured, &call.run.sources[key.position].impl());
  }
  std::vector<const void*> unheld = captured;
  for (size_t at = 0; function_.alignment >= alignof(void*) && at < function_.size;
       at += sizeof(void*)) {
    if (!may_hold_address(bytes + at, sizeof(void*), alignof(void*))) continue;
    const void* address = nullptr;
    std::memcpy(&address, bytes + at, sizeof(address));
    if (std::count(captured.begin(), captured.end(), address) == 0) {
      return "it captures a reference, or something that may hold one";
    }
    std::erase(unheld, address);
  }
  return unheld.empty() ? nullptr
                        : "it uses a tensor that is neither an argument nor captured by value";
}

}  // namespace lamina::internal
