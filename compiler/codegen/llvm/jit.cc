#include "lamina/compiler/codegen/llvm/jit.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/compiler/codegen/llvm/code_cache.h"
#include "lamina/compiler/codegen/llvm/session.h"
#include "lamina/compiler/codegen/llvm/text.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/log.h"

namespace lamina::internal::ir {
namespace {

// NEON always has multiply-adds and float16 conversions, as does every processor with AVX2 and FMA.
#ifdef __aarch64__
constexpr bool kIsArm = true;
#else
constexpr bool kIsArm = false;
#endif

// Lock::kLlvm guards LLVM, from its loading on. A fork waits for that lock, so the child finds LLVM
// idle. The session is never destroyed, since plans may die during static destruction.
constinit std::atomic<const LlvmSession*> session = nullptr;
// LLVM could not be loaded, or has refused the IR of a Lamina that is older than itself.
constinit std::atomic<bool> unusable = false;
constinit std::atomic<int64_t> last_module = 0;
constinit std::atomic<int64_t> live_modules = 0;

// LLVM's own statics die at exit, perhaps before the program's last use of Lamina. Code that was
// generated earlier goes on working, and new plans do without.
constinit std::atomic<bool> exiting = false;

void note_exit() {
  const std::lock_guard lock(global_mutex(Lock::kLlvm));
  exiting = true;
}

[[gnu::constructor(102)]] void watch_exit() {
  // The main thread's thread-locals are destroyed before any static, whenever that was constructed.
  struct MainThread {
    ~MainThread() {
      if (gettid() == getpid()) note_exit();
    }
  };
  thread_local const MainThread main_thread;
}

std::unique_lock<std::mutex> lock_llvm() {
  std::unique_lock lock(global_mutex(Lock::kLlvm));
  if (exiting) fail<NoCode>("compile: cannot generate code, since the process is exiting");
  return lock;
}

void say_no_code(const std::string& cause, const char* remedy) {
  static constinit std::atomic<bool> said = false;
  if (said.exchange(true)) return;
  log_message(text("compile: plans run on the prebuilt kernels, without fusion, because ",
                   "no code can be generated (", cause, "). ", remedy,
                   " LAMINA_JIT=off to silence this."));
}

// Checked for each plan, since a program may enter a sandbox at any time.
bool has_executable_memory() {
  constexpr size_t kBytes = 4096;
  void* page = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool allowed = page != MAP_FAILED && mprotect(page, kBytes, PROT_READ | PROT_EXEC) == 0;
  if (page != MAP_FAILED) munmap(page, kBytes);
  if (!allowed) say_no_code("this system forbids executable memory", "Set");
  return allowed;
}

void give_up(const std::string& cause) {
  say_no_code(cause, "Install LLVM 19 (libllvm19), or set");
  unusable = true;
}

// Returns whether there is a session.
bool load_llvm() {
  if (session != nullptr || unusable) return !unusable;
  const std::lock_guard lock(global_mutex(Lock::kLlvm));
  if (session != nullptr || unusable || exiting) return !unusable && !exiting;
  const char* file = std::getenv("LAMINA_LLVM");
  try {
    session = new LlvmSession(file != nullptr && *file != '\0' ? Llvm(file) : Llvm::installed());
    std::atexit(note_exit);  // For an exit from another thread.
  } catch (const LlvmError& error) {
    give_up(error.what());
  }
  return !unusable;
}

std::atomic<bool>& is_enabled() {
  return lasting([] {
    const char* variable = std::getenv("LAMINA_JIT");
    const std::string_view setting = variable != nullptr ? variable : "";
    if (!setting.empty() && setting != "on" && setting != "off") {
      fail("LAMINA_JIT is \"", setting, "\", and must be on or off");
    }
    return std::atomic<bool>(setting != "off");
  });
}

bool can_generate() { return !exiting && has_executable_memory() && load_llvm(); }

void check_can_generate() {
  if (!can_generate()) fail<NoCode>("compile: no more code can be generated in this process");
}

Target target_of(cpu::InstructionSet set) {
  const bool is_recent = kIsArm || set != cpu::InstructionSet::kBaseline;
  return {.vector_bytes = 16 << static_cast<int>(set),
          .has_fma = is_recent,
          .converts_float16 = is_recent};
}

std::string prefix_of(int64_t module) {
  return absl::StrCat("lamina_", absl::Hex(module, absl::kZeroPad16), "_");
}

// The CPU name for LLVM: empty, for the host's, unless the instruction set is capped.
const char* processor_of(Target target) {
  if (target.vector_bytes == target_of(cpu::best_instruction_set()).vector_bytes) return "";
  return target.has_fma ? "x86-64-v3" : "x86-64";
}

}  // namespace

std::optional<Target> jit_target() {
  if (!is_enabled() || !can_generate()) return std::nullopt;
  return target_of(cpu::instruction_set());
}

bool is_jit_enabled() { return is_enabled(); }

void set_jit_enabled(bool enabled) { is_enabled() = enabled; }

struct MachineCode::Module {
  Module() {
    check_can_generate();
    const auto lock = lock_llvm();
    unit = session.load()->create_unit();
    ++live_modules;
  }
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  ~Module() {
    const std::lock_guard lock(global_mutex(Lock::kLlvm));
    if (exiting) return;
    session.load()->free(unit);
    --live_modules;
  }

  LlvmSession::Unit unit = nullptr;
};

MachineCode::MachineCode(absl::Span<const Function* const> functions, Target target)
    : module_(std::make_unique<Module>()) {
  // A module's names have to be unique in the process, and the cache's the same in all processes.
  // They are of one length, so that one can replace the other in an object file.
  const std::string prefix = prefix_of(++last_module);
  const std::string stored_prefix = prefix_of(0);
  LlvmText printed = llvm_text(functions, stored_prefix, target, processor_of(target));
  frame_bytes_ = std::move(printed.frame_bytes);
  if (is_logged("code")) log_message(printed.source);
  const LlvmSession& llvm = *session;
  const std::optional<CodeCache> cache = CodeCache::current();
  const std::string key = cache ? llvm.identity() + "\n" + printed.source : "";
  const std::optional<std::string> stored = cache ? cache->find(key) : std::nullopt;
  std::string compiled;
  try {
    const auto lock = lock_llvm();
    const std::string own =
        absl::StrReplaceAll(stored ? *stored : printed.source, {{stored_prefix, prefix}});
    stored ? llvm.add_object(module_->unit, own) : llvm.add(module_->unit, own);
    for (size_t i = 0; i < functions.size(); ++i) {
      entries_.push_back(reinterpret_cast<Code>(
          llvm.find(text(prefix, i), cache && !stored && i == 0 ? &compiled : nullptr)));
    }
  } catch (const LlvmError& error) {
    const std::string cause = text("LLVM ", llvm.version(), " refused the code: ", error.what());
    if (llvm.version() > Llvm::kNewestTested) give_up(cause);
    check_can_generate();
    // The fault is Lamina's own.
    fail("compile: ", cause);
  }
  if (cache && !compiled.empty())
    cache->store(key, absl::StrReplaceAll(compiled, {{prefix, stored_prefix}}));
}

MachineCode::~MachineCode() = default;

int64_t MachineCode::live_count() { return live_modules; }

}  // namespace lamina::internal::ir
