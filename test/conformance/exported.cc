#include "lamina/test/conformance/exported.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "lamina/core/dense.h"
#include "lamina/lamina.h"
#include "lamina/test/conformance/inputs.h"

namespace lamina::conformance {
namespace {

constexpr const char* kCaller = R"(
template <class... Pointers, std::size_t... kI>
bool call_with(bool (*f)(Pointers...), void** tensors, std::index_sequence<kI...>) {
  (void)tensors;
  return f(static_cast<Pointers>(tensors[kI])...);
}
template <class... Pointers>
bool call_with(bool (*f)(Pointers...), void** tensors) {
  return call_with(f, tensors, std::index_sequence_for<Pointers...>());
}
extern "C" bool call(void** tensors) { return call_with(exported, tensors); }
)";

void build_and_call(const std::string& source, const Values& tensors) {
  std::string folder = std::filesystem::temp_directory_path() / "lamina-export-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw Failure("cannot make " + folder);
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(folder); };
  std::ofstream(folder + "/f.cc") << source << kCaller;
  // The folder's name reaches the shell as a variable's value.
  setenv("LAMINA_EXPORT_FOLDER", folder.c_str(), 1);
  if (std::system("cd \"$LAMINA_EXPORT_FOLDER\" && ${CXX:-g++} -std=c++17 -O2 -ffp-contract=off "
                  "-Wall -Wextra -Werror -shared -fPIC f.cc -o f.so") != 0) {
    throw Failure("the exported code does not compile");
  }
  const std::unique_ptr<void, int (*)(void*)> library(dlopen((folder + "/f.so").c_str(), RTLD_NOW),
                                                      dlclose);
  if (library == nullptr) throw Failure(dlerror());
  std::vector<void*> pointers;
  for (const Tensor& x : tensors) pointers.push_back(internal::as_dense(x)->bytes());
  if (!reinterpret_cast<bool (*)(void**)>(dlsym(library.get(), "call"))(pointers.data())) {
    throw Failure("the exported function returned false");
  }
}

}  // namespace

bool check_export(const Trial& trial) {
  if (trial.error || trial.data_dependence) return false;
  const auto traced =
      make_fx(trial.function, {.mode = TraceMode::kFake})(fresh(trial.examples.back()));
  ExportedCpp code;
  try {
    code = export_cpp(traced, "exported");
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("export_cpp:")) return false;
    throw;
  }
  Values tensors;
  for (const Tensor& input : trial.examples.front()) tensors.push_back(input.clone());
  Values outputs;
  for (size_t i = 0; i < trial.expected.size(); ++i) {
    const TensorType& type = traced.graph().type(traced.graph().outputs()[i]);
    tensors.push_back(outputs.emplace_back(full(type.shape, 77, type.dtype)));
  }
  build_and_call(code.source, tensors);
  expect_close(outputs, trial.expected, trial.scale, trial.answer_error);
  return true;
}

}  // namespace lamina::conformance
