#include "lamina/compiler/code/jit.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "lamina/backends/cpu/instruction_set.h"
#include "lamina/compiler/code/llvm_library.h"
#include "lamina/compiler/code/llvm_text.h"
#include "lamina/compiler/log.h"
#include "lamina/core/error.h"
#include "lamina/core/fork.h"

namespace lamina::internal::ir {
namespace {

// ORC's compiler serves one thread at a time. A fork waits for it, so the child finds it at rest.
constinit std::mutex mutex;
constinit std::atomic<int64_t> live_modules = 0;

// LLVM's own statics die at exit, perhaps before the program's last use of Lamina. Code that was
// generated earlier goes on working, and new plans do without.
constinit std::atomic<bool> exiting = false;

void note_exit() {
  const std::lock_guard lock(mutex);
  exiting = true;
}

[[gnu::constructor(102)]] void guard_jit() {
  hold_across_fork<mutex>();
  // The main thread's objects die before any static does, whenever that was made.
  struct MainThread {
    ~MainThread() {
      if (gettid() == getpid()) note_exit();
    }
  };
  thread_local const MainThread main_thread;
}

std::unique_lock<std::mutex> lock_llvm() {
  std::unique_lock lock(mutex);
  if (exiting) fail("compile: cannot generate code, since the process is exiting");
  return lock;
}

void say_no_code(const std::string& cause, const char* remedy) {
  static constinit std::atomic<bool> said = false;
  if (said.exchange(true)) return;
  log_message(text("compile: plans run on the prebuilt kernels, without fusion, because ",
                   "no code can be generated (", cause, "). ", remedy,
                   " LAMINA_JIT=off to silence this."));
}

// It is asked for each plan, since a program may enter a sandbox at any time.
bool has_executable_memory() {
  constexpr size_t kBytes = 4096;
  void* page = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool allowed = page != MAP_FAILED && mprotect(page, kBytes, PROT_READ | PROT_EXEC) == 0;
  if (page != MAP_FAILED) munmap(page, kBytes);
  if (!allowed) say_no_code("this system forbids executable memory", "Set");
  return allowed;
}

struct Jit {
  explicit Jit(const char* path) : llvm(path) {
    llvm.check(llvm.orc_create_lljit(&orc, nullptr));
    std::atexit(note_exit);  // For an exit from another thread.
  }

  const Llvm llvm;
  Llvm::Object orc = nullptr;
  Llvm::Object pass_options = llvm.create_pass_builder_options();
  int64_t modules = 0;
};

// It is never destroyed, since plans may die during static destruction.
Jit* the_jit() {
  static Jit* const jit = []() -> Jit* {
    const char* path = std::getenv("LAMINA_LLVM");
    try {
      return new Jit(path != nullptr && *path != '\0' ? path : "libLLVM.so.19.1");
    } catch (const Error& error) {
      say_no_code(error.what(), "Install LLVM 19 (libllvm19), or set");
      return nullptr;
    }
  }();
  return jit;
}

std::atomic<bool>& is_enabled() {
  static std::atomic<bool> enabled = [] {
    const char* variable = std::getenv("LAMINA_JIT");
    const std::string_view setting = variable != nullptr ? variable : "";
    if (!setting.empty() && setting != "on" && setting != "off") {
      fail("LAMINA_JIT is \"", setting, "\", and must be on or off");
    }
    return setting != "off";
  }();
  return enabled;
}

Target target_of(cpu::InstructionSet set) {
  return {16 << static_cast<int>(set), set != cpu::InstructionSet::kBaseline};
}

// The one that LLVM finds by itself, unless the instruction set is capped.
const char* processor_of(Target target) {
  if (target.vector_bytes == target_of(cpu::best_instruction_set()).vector_bytes) return "";
  return target.has_fma ? "x86-64-v3" : "x86-64";
}

}  // namespace

std::optional<Target> jit_target() {
  if (!is_enabled() || exiting || !has_executable_memory() || the_jit() == nullptr)
    return std::nullopt;
  return target_of(cpu::instruction_set());
}

bool is_jit_enabled() { return is_enabled(); }

void set_jit_enabled(bool enabled) { is_enabled() = enabled; }

struct MachineCode::Module {
  explicit Module(Jit& jit) : jit(jit) {
    const auto lock = lock_llvm();
    number = jit.modules++;
    tracker = jit.llvm.orc_jit_dylib_create_resource_tracker(
        jit.llvm.orc_lljit_get_main_jit_dylib(jit.orc));
    ++live_modules;
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  ~Module() {
    const std::lock_guard lock(mutex);
    if (exiting) return;
    const Llvm& llvm = jit.llvm;
    llvm.consume_error(llvm.orc_resource_tracker_remove(tracker));
    llvm.orc_release_resource_tracker(tracker);
    llvm.orc_symbol_string_pool_clear_dead_entries(
        llvm.orc_execution_session_get_symbol_string_pool(
            llvm.orc_lljit_get_execution_session(jit.orc)));
    --live_modules;
  }

  // With the mutex held.
  void add(const std::string& source) const {
    const Llvm& llvm = jit.llvm;
    const std::unique_ptr<void, void (*)(void*)> context(llvm.orc_create_new_thread_safe_context(),
                                                         llvm.orc_dispose_thread_safe_context);
    Llvm::Object module = nullptr;
    char* message = nullptr;
    if (llvm.parse_ir_in_context(llvm.orc_thread_safe_context_get_context(context.get()),
                                 llvm.create_memory_buffer_with_memory_range_copy(
                                     source.data(), source.size(), "kernels"),
                                 &module, &message) != 0) {
      const std::unique_ptr<char, void (*)(char*)> owner(message, llvm.dispose_message);
      fail("compile: LLVM refused the generated code: ", message);
    }
    // The IR is optimised already. These only put its variables in registers and tidy its loops.
    llvm.check(llvm.run_passes(module, "function(mem2reg,loop(loop-rotate),simplifycfg)", nullptr,
                               jit.pass_options));
    llvm.check(llvm.orc_lljit_add_llvm_ir_module_with_rt(
        jit.orc, tracker, llvm.orc_create_new_thread_safe_module(module, context.get())));
  }

  Jit& jit;
  int64_t number = 0;
  Llvm::Object tracker = nullptr;
};

MachineCode::MachineCode(absl::Span<const Function* const> functions, Target target)
    : module_(std::make_unique<Module>(*the_jit())) {
  const std::string prefix = text("lamina_", module_->number, "_");
  const std::string source = llvm_text(functions, prefix, target, processor_of(target));
  if (is_logged("code")) log_message(source);
  const Jit& jit = module_->jit;
  const auto lock = lock_llvm();
  module_->add(source);
  for (size_t i = 0; i < functions.size(); ++i) {
    uint64_t address = 0;
    jit.llvm.check(jit.llvm.orc_lljit_lookup(jit.orc, &address, text(prefix, i).c_str()));
    entries_.push_back(reinterpret_cast<Code>(address));  // NOLINT(performance-no-int-to-ptr)
  }
}

MachineCode::~MachineCode() = default;

int64_t MachineCode::live_count() { return live_modules; }

}  // namespace lamina::internal::ir
