// What the parts of the stand-in share.
#pragma once

#include <cuda.h>

#include <functional>
#include <future>
#include <mutex>
#include <type_traits>
#include <utility>

#include "lamina/backends/cuda/runtime/library.h"

namespace lamina::stand_in {

[[noreturn]] void violation(const std::string& what);

inline void require(bool holds, const char* what) {
  if (!holds) violation(what);
}

// The device of the current context.
int current_device();

// Runs it now, as the next work of the stream, or adds it to the graph that the stream records.
void submit(CUstream stream, std::function<void()> work);

// For submitted work: where the host keeps these bytes of the device.
void* locate(const void* address, size_t bytes, bool writing);

template <class T>
T get(const T* base, int64_t offset = 0) {
  return *static_cast<const T*>(locate(base + offset, sizeof(T[1]), false));
}

template <class T>
void put(T* base, int64_t offset, std::type_identity_t<T> value) {
  *static_cast<T*>(locate(base + offset, sizeof(T[1]), true)) = value;
}

// Checks that a workspace is as large as it is said to be, and spoils it.
void use_workspace(void* address, size_t bytes);

// For submitted work that waits for other devices: checks that the last such work here has ended.
void use_network();

// 90 for sm_90.
int architecture_of(int device);

inline bool rounds_to_tf32 = false;
inline int factor_bytes = 0;
inline size_t extra_workspace = 0;

// ---- Providing functions: PROVIDE(cuInit) = [](unsigned flags) { ... };
//
// The lambda is called with the types of NVIDIA's header. If it returns nothing, it has succeeded.

struct Function {
  const char* name = nullptr;
  void* address = nullptr;
  int64_t calls = 0;
  int injected_status = 0;
  std::future<void> hold;
};

Function& add_function(const char* name, void* address);

// One call runs at a time.
std::mutex& call_mutex();
inline const char* current_function = "";

template <class Signature>
struct Provider;

template <class Result, class... Arguments>
struct Provider<Result(Arguments...)> {
  template <class Body>
  void operator=(Body /*body*/) const {  // NOLINT(misc-unconventional-assign-operator)
    static Function* function = nullptr;
    Result (*const call)(Arguments...) = [](Arguments... arguments) -> Result {
      std::unique_lock lock(call_mutex());
      if (const std::future<void> hold = std::move(function->hold); hold.valid()) {
        lock.unlock();
        hold.wait();
        lock.lock();
      }
      current_function = function->name;
      ++function->calls;
      if constexpr (!std::is_pointer_v<Result>) {
        if (function->injected_status != 0) {
          return static_cast<Result>(std::exchange(function->injected_status, 0));
        }
      }
      if constexpr (std::is_void_v<decltype(Body()(arguments...))>) {
        Body()(arguments...);
        return Result{};
      } else {
        return Body()(arguments...);
      }
    };
    function = &add_function(name, reinterpret_cast<void*>(call));
  }

  const char* name;
};

#define PROVIDE(name) \
  Provider<decltype(::name)> { LAMINA_CUDA_NAME(name) }

void provide_kernels();
void provide_products();
void provide_dnn();
void provide_solvers();
void provide_fourier();

}  // namespace lamina::stand_in
