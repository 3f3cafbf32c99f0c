#include "lamina/compiler/export/routines.h"

#include <cstring>
#include <set>

#include "absl/strings/str_join.h"
#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/export/plain_ops.h"
#include "lamina/compiler/fusion/region.h"
#include "lamina/compiler/passes/simplify.h"
#include "lamina/core/dense.h"

namespace lamina::internal::exporting {
namespace {

using absl::StrCat;
using absl::StrJoin;
using fusion::Buffer;
using fusion::BufferView;
using fusion::bytes_of;

constexpr int64_t kLargestOnStack = 64 << 10;

// The address of a contiguous view.
std::string start_of(const Writer& out, const BufferView& view) {
  return StrCat("b", view.buffer, " + ",
                out.size(view.layout.offset * element_size(view.type.dtype)));
}

void write_block(Writer& out, const std::string& name, SymInt bytes) {
  const bool on_stack = !bytes.is_symbolic() && bytes > 0 && bytes <= kLargestOnStack;
  out.line("Block<", on_stack ? out.size(bytes) : "", "> ", name, "(", out.size(bytes), ");");
}

}  // namespace

std::string Routines::add(const ir::Function& function, ir::Usage usage) {
  std::string name = StrCat("kernel", count_++);
  absl::StrAppend(&text_, ir::cpp_text(function, name, usage), "\n");
  return name;
}

std::string Routines::add(const Tensor& constant) {
  c_type(constant.dtype());
  const Dense& dense = *as_dense(constant);
  std::vector<uint64_t> words(dense.extent_bytes() / 8 + 1);
  if (dense.numel > 0) std::memcpy(words.data(), dense.bytes(), dense.extent_bytes());
  const std::string name = StrCat("constant", count_++);
  absl::StrAppend(&text_, "[[maybe_unused]] alignas(64) const std::uint64_t ", name, "[] = {");
  for (size_t i = 0; i < words.size(); ++i) {
    absl::StrAppend(&text_, i % 4 == 0 ? "\n    0x" : " 0x", absl::Hex(words[i]), ",");
  }
  text_ += "\n};\n\n";
  return StrCat("bytes_at(", name, ")");
}

void Routines::call(Writer& out, const std::string& routine, const Texts& sources,
                    const Texts& results) const {
  const auto list = [](const Texts& pointers) {
    return StrCat("std::array<Bytes, ", pointers.size(), ">{", StrJoin(pointers, ", "), "}.data()");
  };
  Texts arguments = {list(sources), list(results)};
  arguments.insert(arguments.end(), sizes_.begin(), sizes_.end());
  out.line("if (!", routine, "(", StrJoin(arguments, ", "), ")) return false;");
}

void Routines::write_buffers(Writer& out, const fusion::Schedule& schedule) {
  if (schedule.arena_bytes > 0) write_block(out, "arena", schedule.arena_bytes);
  for (int b = 0; b < std::ssize(schedule.buffers); ++b) {
    const Buffer& buffer = schedule.buffers[b];
    const auto result = std::find_if(schedule.results.begin(), schedule.results.end(),
                                     [&](const BufferView& view) { return view.buffer == b; });
    std::string address = StrCat("results[", result - schedule.results.begin(), "]");
    if (buffer.home == Buffer::kSource) address = StrCat("sources[", buffer.position, "]");
    if (buffer.home == Buffer::kConstant) address = add(buffer.constant);
    if (buffer.home == Buffer::kArena) address = StrCat("Bytes(arena) + ", buffer.position);
    if (buffer.home == Buffer::kTensor && result == schedule.results.end()) {
      write_block(out, address = StrCat("block", b), bytes_of(buffer.type));
    }
    out.line("[[maybe_unused]] const Bytes b", b, " = ", address, ";");
  }
}

void Routines::write_kernel(Writer& out, const fusion::FusedKernel& kernel) {
  for (const SymInt size : kernel.table_sizes)
    out.line("if (", out.size(size), " == 0) return false;");
  Texts clearing;
  for (size_t a = 0; a < kernel.accumulators.size(); ++a) {
    const fusion::Accumulator& sums = kernel.accumulators[a];
    const SymInt bytes = sums.elements * (sums.wide ? 8 : element_size(sums.dtype));
    if (sums.wide) {
      write_block(out, StrCat("sums", a), bytes);
    } else {
      out.line("const Bytes sums", a, " = b", sums.buffer, ";");
    }
    clearing.push_back(StrCat("clear(sums", a, ", ", out.size(bytes), ");"));
  }
  Texts arguments;
  for (const auto& [role, id, size, bytes_skipped] : kernel.nest.arguments) {
    std::string& argument = arguments.emplace_back("0");
    if (role == ir::Argument::kSize) argument = out.size(size);
    if (role == ir::Argument::kBuffer) argument = StrCat("address(b", id, ") + ", bytes_skipped);
    if (role == ir::Argument::kConstant)
      argument = StrCat("address(", add(kernel.constants[id]), ")");
    if (role == ir::Argument::kPartialSums) argument = StrCat("address(Bytes(sums", id, "))");
  }
  arguments.emplace_back("0");
  out.line("const int64_t arguments[] = {", StrJoin(arguments, ", "), "};");
  out.line("int32_t status = ", static_cast<int>(ir::kInexact), ";");
  const fusion::KernelCode& code = *kernel.code;
  for (const ir::Lowered* form : {&code.fast, code.has_exact_form() ? &code.exact() : nullptr}) {
    if (form == nullptr) continue;
    std::string& name = names_[&form->function];
    if (name.empty())
      name = add(form->function, form == &code.fast ? ir::Usage::kUsual : ir::Usage::kRare);
    out.line("if (status & ", static_cast<int>(ir::kInexact), ") {");
    for (const std::string& line : clearing) out.line(line);
    write_block(out, "scratch", form->scratch_bytes);
    out.line("status = ", name, "(arguments, 0, 0, ",
             out.size(kernel.nest.extents.empty() ? SymInt(1) : kernel.nest.extents[0]),
             ", Bytes(scratch));");
    out.line("}");
  }
  out.line("if (status != 0) return false;");
  for (size_t a = 0; a < kernel.accumulators.size(); ++a) {
    const fusion::Accumulator& sums = kernel.accumulators[a];
    if (!sums.wide) continue;
    const BufferView to = {sums.buffer, {{sums.elements}, sums.dtype}, {{1}, 0}};
    out.loops(to.type.shape, [&](const Texts& i) {
      out.store(to, i, StrCat("load<double>(sums", a, ", ", i[0], ")"));
    });
  }
}

void Routines::write_region(Writer& out, const fusion::Step& step) {
  using fusion::Region;
  const Region region(step);
  write_block(out, "workspace", region.workspace_bytes);
  out.line("const auto calls = [&](int64_t which, Bytes table) -> bool {");
  out.line(
      "[[maybe_unused]] const auto listed = [&](int64_t i) { return load<Bytes>(table, i); };");
  out.line("switch (which) {");
  for (size_t i = 0; i < region.calls.size(); ++i) {
    const Region::Call& call = region.calls[i];
    out.line("case ", i, ": {");
    if (call.kind == Region::Call::kCopy)
      out.line("copy(listed(0), listed(1), ", out.size(call.bytes), ");");
    if (call.kind == Region::Call::kStep) {
      std::set<int> buffers;
      for (const BufferView& view : call.step->inputs) buffers.insert(view.buffer);
      for (const BufferView& view : call.step->outputs) buffers.insert(view.buffer);
      buffers.erase(fusion::kNone);
      for (const int b : buffers)
        out.line("[[maybe_unused]] const Bytes b", b, " = listed(", call.table + b, ");");
      write_step(out, *call.step);
    }
    out.line(call.kind == Region::Call::kTest ? "return load<bool>(listed(0), 0);"
                                              : "return true;");
    out.line("}");
  }
  out.line("}");
  out.line("return false;");
  out.line("};");
  out.line("Callee<decltype(calls)> callee(calls);");
  Texts arguments;
  for (const ir::Argument& argument : region.arguments) {
    std::string& text = arguments.emplace_back("address(Bytes(workspace))");
    if (argument.role == ir::Argument::kSize) text = out.size(argument.size);
    if (argument.role == ir::Argument::kBuffer) text = StrCat("address(b", argument.id, ")");
    if (argument.role == ir::Argument::kConstant)
      text = StrCat("address(", add(region.constants[argument.id]), ")");
    if (argument.role == ir::Argument::kCallee) text = "address(&callee)";
  }
  arguments.emplace_back("0");
  out.line("const int64_t arguments[] = {", StrJoin(arguments, ", "), "};");
  out.line("int64_t addresses[", region.table_size, "] = {};");
  out.line("if (", add(region.function), "(arguments, 0, 0, 0, addresses) != 0) return false;");
}

void Routines::write_step(Writer& out, const fusion::Step& step) {
  out.line("// ", step.kernel ? step.kernel->name : step.term.primitive->name);
  out.line("{");
  if (step.kernel) {
    write_kernel(out, *step.kernel);
  } else if (step.control != nullptr) {
    write_region(out, step);
  } else {
    write_plain_op(out, step);
  }
  out.line("}");
}

std::string Routines::add(const Graph& source) {
  const Graph graph = simplify_standalone(source);
  const fusion::Schedule schedule = fusion::lowered_schedule(
      graph, {.packed_results = true, .contracts = contracts_, .standalone = true}, target_);
  names_.clear();
  std::string name = StrCat("routine", count_++);
  Writer out(symbols_);
  std::string parameters;
  for (const std::string& size : sizes_) parameters += ", [[maybe_unused]] int64_t " + size;
  out.line("bool ", name,
           "([[maybe_unused]] const Bytes* sources, [[maybe_unused]] const Bytes* results",
           parameters, ") {");
  write_buffers(out, schedule);
  for (const fusion::Step& step : schedule.steps) write_step(out, step);
  for (size_t i = 0; i < schedule.results.size(); ++i) {
    const BufferView& result = schedule.results[i];
    out.line("copy(results[", i, "], ", start_of(out, result), ", ", out.bytes(result.type), ");");
  }
  out.line("return true;");
  out.line("}");
  absl::StrAppend(&text_, out.text(), "\n");
  return name;
}

}  // namespace lamina::internal::exporting
