#include "lamina/compiler/entry.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace lamina::internal {
namespace {

// Whether the call is the traced one, but for what was taken to vary.
bool is_alike(const Entry& entry, Tensors inputs, const Shape& integers) {
  for (size_t i = 0; i < entry.traced.inputs.size(); ++i) {
    TensorType type = entry.traced.inputs[i].type;
    if (inputs[i].dim() != rank(type.shape)) return false;
    for (const auto& mark : entry.dynamism.sizes[i]) {
      if (mark) type.shape[mark->dim] = inputs[i].shape()[mark->dim];
    }
    if (type != inputs[i].type()) return false;
  }
  for (size_t i = 0; i < integers.size(); ++i) {
    if (!entry.dynamism.integers[i] && integers[i] != entry.traced.integers[i]) return false;
  }
  return true;
}

}  // namespace

Entry::Entry(TreeKey key, Tensors inputs, Dynamism dynamism, std::string cause)
    : key(std::move(key)),
      traced(inputs, this->key.integers()),
      dynamism(std::move(dynamism)),
      cause(std::move(cause)) {}

bool Entry::fits(const TreeKey& call, TensorList& sources, SymbolValues& sizes,
                 std::string* why) const {
  const size_t given = sources.size();
  const auto differs = [&](const char* reason) {
    if (why != nullptr && reason != nullptr) *why = reason;
    sources.resize(given);
    return false;
  };
  if (!call.equal_but_for_integers(key)) {
    return differs("the arguments' structure or a host value changed");
  }
  if (!program)
    return is_alike(*this, sources, call.integers()) || differs("a size or dtype changed");
  for (const Watch& watch : captures) {
    const Tensor captured = watch.get();
    if (!captured.defined()) return differs("a captured tensor was replaced or destroyed");
    sources.push_back(captured);
  }
  return program->accepts(sources, call.integers(), /*strict=*/true, sizes, why) ||
         differs(nullptr);
}

bool Entry::is_stale() const {
  return std::any_of(captures.begin(), captures.end(), [](const Watch& w) { return w.ended(); });
}

void Entry::verify(const Program& again) const {
  const char* advice =
      "\n  Something that the function captures has changed. Pass it as an argument.";
  const std::vector<std::string> before = absl::StrSplit(text(program->graph), '\n');
  const std::vector<std::string> now = absl::StrSplit(text(again.graph), '\n');
  const auto [was, is] = std::mismatch(before.begin(), before.end(), now.begin(), now.end());
  if (was != before.end() && is != now.end()) {
    fail("compile: tracing again gave another graph.\n  it was:", *was, "\n  it is: ", *is, advice);
  }
  for (size_t i = 0; i < captures.size(); ++i) {
    const Tensor captured = captures[i].get();
    if (!captured.defined() || &captured.impl() == &again.captured[i].impl()) continue;
    fail("compile: tracing again captured another tensor as c", i, ".", advice);
  }
}

std::string Entry::guards() const {
  const Signature& signature = program ? program->signature : traced;
  std::string lines;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].read) continue;
    lines += text("  guard: input ", i, " is ", signature.inputs[i], "\n");
  }
  if (!signature.integers.empty()) {
    lines += text("  guard: the SymInt arguments are ", signature.integers, "\n");
  }
  if (program) {
    for (const std::string& guard : program->graph.guards()) lines += "  guard: " + guard + "\n";
  }
  return lines;
}

}  // namespace lamina::internal
