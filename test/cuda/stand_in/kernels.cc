// NVRTC, modules and launches: g++ compiles a source, and its grid is played on the host.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <list>
#include <set>

#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/backends/cuda/runtime/module.h"
#include "lamina/core/types/half.h"
#include "lamina/test/cuda/stand_in/host_machine.h"
#include "lamina/test/cuda/stand_in/parts.h"
#include "lamina/test/cuda/stand_in/stand_in.h"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
struct _nvrtcProgram {
  std::string source;
  std::string library;
  // Such as "sm_90", or "compute_90" for PTX.
  std::string target;

  // Its "machine code" or "PTX".
  std::string code() const { return target + " " + library; }
};
struct CUfunc_st {
  void (*run)(const void* arguments);
  int argument_bytes;
  int device;
};
struct CUmod_st {
  void* library;
  int device;
  std::list<CUfunc_st> functions;
};
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace lamina::internal::gpu {
// host_machine.h, and the machine.cuh that replaces the backend's.
std::vector<DeviceHeader> host_headers();
}  // namespace lamina::internal::gpu

namespace lamina::stand_in {
namespace {

namespace gpu = internal::gpu;

std::set<std::string>& sources() {
  static auto* const all = new std::set<std::string>;
  return *all;
}

// ---- Compiling.

constexpr int kKnownArchitectures[] = {80, 86, 90, 100, 120};

int architecture_in(const std::string& target) {
  return std::stoi(target.substr(target.find('_') + 1));
}

// It has the headers. With LAMINA_STAND_IN_CACHE, it is kept there for later runs.
const std::string& folder() {
  static const auto* const path = [] {
    std::vector<gpu::DeviceHeader> headers = gpu::device_headers();
    for (const gpu::DeviceHeader& own : gpu::host_headers()) headers.push_back(own);
    std::string all;
    for (const gpu::DeviceHeader& header : headers) all += header.text;
    const char* const cache = std::getenv("LAMINA_STAND_IN_CACHE");
    auto* const made =
        new std::string(std::filesystem::temp_directory_path() / "lamina-kernels-XXXXXX");
    if (cache != nullptr) {
      *made = cache + ("/" + std::to_string(std::hash<std::string>()(all)));
      std::filesystem::create_directories(*made);
    } else {
      require(mkdtemp(made->data()) != nullptr, "there is no temporary folder");
      std::atexit([] { std::filesystem::remove_all(folder()); });
    }
    for (const gpu::DeviceHeader& header : headers)
      std::ofstream(*made + "/" + header.name) << header.text;
    return made;
  }();
  return *path;
}

nvrtcResult compile(_nvrtcProgram& program, const std::string& first_option) {
  require(first_option.starts_with("--gpu-architecture="), "there is no target");
  program.target = first_option.substr(first_option.find('=') + 1);
  if (std::ranges::count(kKnownArchitectures, architecture_in(program.target)) == 0)
    return NVRTC_ERROR_INVALID_OPTION;
  sources().insert(program.source);
  const std::string stem =
      folder() + "/" + std::to_string(std::hash<std::string>()(program.source));
  program.library = stem + ".so";
  if (std::filesystem::exists(program.library)) return NVRTC_SUCCESS;
  const std::string file = stem + ".cc";
  std::ofstream(file) << program.source;
  const char* const words[] = {"g++",
                               "-std=c++17",
                               "-O0",
                               "-ffp-contract=off",
                               "-fno-exceptions",
                               "-pipe",
                               "-shared",
                               "-fPIC",
                               "-nostdlib",
                               "-Wl,-Bsymbolic",
                               file.c_str(),
                               "-o",
                               program.library.c_str(),
                               nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words), environ) == 0) {
    waitpid(child, &status, 0);
  }
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

// ---- Playing a grid. A thread that meets a barrier has a stack of its own, on which it waits.

struct Fiber {
  static constexpr size_t kStackBytes = 256 << 10;
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  bool is_done = false;
};

struct Player {
  const CUfunc_st* function = nullptr;
  const void* arguments = nullptr;
  ucontext_t scheduler;
  std::array<Fiber, 256> fibers;
  Fiber* running = nullptr;
  // Every other launch goes backwards, so that no kernel can rely on an order.
  bool is_backwards = false;
};

Player& player() {
  static auto* const the_player = new Player;
  return *the_player;
}

HostMachine machine = {
    .locate = locate,
    .barrier =
        [] {
          require(player().running != nullptr, "only some threads of a block reach a barrier");
          swapcontext(&player().running->context, &player().scheduler);
        },
    .float_of_half = [](uint16_t bits) -> float { return std::bit_cast<Float16>(bits); },
    .half_of_float = [](float value) { return Float16(value).bits; }};

void start(Fiber& fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = Fiber::kStackBytes};
  fiber.context.uc_link = &player().scheduler;
  fiber.is_done = false;
  makecontext(
      &fiber.context,
      [] {
        player().function->run(player().arguments);
        player().running->is_done = true;
      },
      0);
}

unsigned in_turn(unsigned i, unsigned count) { return player().is_backwards ? count - 1 - i : i; }

// Runs a thread up to its next barrier, and says whether it has ended instead.
bool advance(unsigned turn, bool is_new) {
  Player& p = player();
  if (is_new) start(p.fibers[turn]);
  machine.thread.x = in_turn(turn, machine.block_size.x);
  p.running = &p.fibers[turn];
  swapcontext(&p.scheduler, &p.running->context);
  return std::exchange(p.running, nullptr)->is_done;
}

void play_block() {
  const unsigned threads = machine.block_size.x;
  if (advance(0, true)) {
    for (unsigned turn = 1; turn < threads; ++turn) {
      machine.thread.x = in_turn(turn, threads);
      player().function->run(player().arguments);
    }
    return;
  }
  for (bool is_new = true, is_done = false; !is_done; is_new = false) {
    if (!is_new) is_done = advance(0, false);
    for (unsigned turn = 1; turn < threads; ++turn) {
      require(advance(turn, is_new) == is_done, "only some threads of a block reach a barrier");
    }
  }
}

void play(const CUfunc_st& function, unsigned blocks, unsigned threads, const void* arguments) {
  Player& p = player();
  p.function = &function;
  p.arguments = arguments;
  p.is_backwards = !p.is_backwards;
  machine.grid_size.x = blocks;
  machine.block_size.x = threads;
  for (unsigned block = 0; block < blocks; ++block) {
    machine.block.x = in_turn(block, blocks);
    play_block();
  }
}

}  // namespace

void provide_kernels() {
  PROVIDE(nvrtcGetErrorString) = [](nvrtcResult) { return "g++ has failed"; };
  PROVIDE(nvrtcCreateProgram) = [](nvrtcProgram* program, const char* source, auto...) {
    *program = new _nvrtcProgram{source};
  };
  PROVIDE(nvrtcDestroyProgram) = [](nvrtcProgram* program) { delete *program; };
  PROVIDE(nvrtcGetNumSupportedArchs) = [](int* count) { *count = std::size(kKnownArchitectures); };
  PROVIDE(nvrtcGetSupportedArchs) = [](int* all) { std::ranges::copy(kKnownArchitectures, all); };
  PROVIDE(nvrtcCompileProgram) = [](nvrtcProgram program, int, const char* const* options) {
    return compile(*program, options[0]);
  };
  PROVIDE(nvrtcGetProgramLogSize) = [](nvrtcProgram, size_t* bytes) { *bytes = 1; };
  PROVIDE(nvrtcGetProgramLog) = [](nvrtcProgram, char* log) { *log = '\0'; };
  const auto measure = [](nvrtcProgram program, size_t* bytes) {
    *bytes = program->code().size() + 1;
  };
  PROVIDE(nvrtcGetCUBINSize) = measure;
  PROVIDE(nvrtcGetPTXSize) = measure;
  PROVIDE(nvrtcGetCUBIN) = [](nvrtcProgram program, char* code) {
    require(program->target.starts_with("sm_"), "a virtual architecture has no machine code");
    std::memcpy(code, program->code().c_str(), program->code().size() + 1);
  };
  PROVIDE(nvrtcGetPTX) = [](nvrtcProgram program, char* code) {
    std::memcpy(code, program->code().c_str(), program->code().size() + 1);
  };

  PROVIDE(cuModuleLoadData) = [](CUmodule* module, const void* code) {
    const std::string words = static_cast<const char*>(code);
    const int made_for = architecture_in(words);
    const int own = architecture_of(current_device());
    require(made_for <= own, "the code is for a later device");
    require(
        words.starts_with("sm_") == (made_for / 10 == own / 10),
        "it is another generation's machine code, or PTX where the driver may be too old for it");
    void* const library = dlopen(words.substr(words.find(' ') + 1).c_str(), RTLD_NOW);
    if (library == nullptr) violation(dlerror());
    *static_cast<HostMachine**>(dlsym(library, "lamina_machine")) = &machine;
    *module = new CUmod_st{library, current_device()};
  };
  PROVIDE(cuModuleUnload) = [](CUmodule module) {
    dlclose(module->library);
    delete module;
  };
  PROVIDE(cuModuleGetFunction) = [](CUfunction* function, CUmodule module, const char* name) {
    void* const run = dlsym(module->library, name);
    require(run != nullptr, "the module has no such kernel");
    const void* const bytes = dlsym(module->library, (name + std::string("_bytes")).c_str());
    *function =
        &module->functions.emplace_back(CUfunc_st{reinterpret_cast<void (*)(const void*)>(run),
                                                  *static_cast<const int*>(bytes), module->device});
  };
  PROVIDE(cuLaunchKernel) =
      [](CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
         unsigned block_y, unsigned block_z, unsigned, CUstream stream, void** parameters, void**) {
        require(function->device == current_device(), "the kernel is loaded on another device");
        require(grid_y * grid_z * block_y * block_z == 1 && blocks > 0 && blocks <= INT32_MAX &&
                    threads > 0 && threads <= player().fibers.size() &&
                    function->argument_bytes <= 32764,
                "the grid's or the arguments' size");
        std::vector<int64_t> arguments(function->argument_bytes / 8 + 1);
        std::memcpy(arguments.data(), parameters[0], function->argument_bytes);
        submit(stream, [=] { play(*function, blocks, threads, arguments.data()); });
      };
}

int64_t compile_all_for_gpus() {
  auto* const own = gpu::substitute_libraries(nullptr);
  const gpu::Nvrtc nvrtc;
  gpu::substitute_libraries(own);
  std::string all;
  for (const std::string& source : sources()) all += source;
  auto ampere = std::async(std::launch::async, [&] { return gpu::compile_source(nvrtc, all, 80); });
  for (const std::string& code : {gpu::compile_source(nvrtc, all, 90), ampere.get()}) {
    require(code.starts_with("\177ELF"), "NVRTC gave no machine code");
  }
  if (!sources().empty()) {
    const std::string& one = *sources().begin();
    require(gpu::compile_source(nvrtc, one, 99).starts_with("\177ELF"),
            "NVRTC gave no machine code for a new device of a known generation");
    require(gpu::compile_source(nvrtc, one, 990).find(".entry lamina") != std::string::npos,
            "NVRTC gave no PTX for a device of a new generation");
  }
  std::set<std::string> names;
  for (size_t at = 0; (at = all.find("LAMINA_KERNEL(", at)) != std::string::npos; ++at) {
    names.insert(all.substr(at, all.find(',', at) - at));
  }
  return std::ssize(names);
}

}  // namespace lamina::stand_in
