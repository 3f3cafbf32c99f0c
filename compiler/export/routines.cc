#include "lamina/compiler/export/routines.h"

#include <cstring>

#include "absl/strings/str_join.h"
#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/export/plain_ops.h"
#include "lamina/compiler/passes/simplify.h"
#include "lamina/core/dense.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::exporting {
namespace {

using absl::StrCat;
using absl::StrJoin;
using fusion::Buffer;
using fusion::Region;

constexpr int64_t kLargestOnStack = 64 << 10;

// The address of a contiguous region.
std::string start_of(const Writer& out, const Region& region) {
  return StrCat("b", region.buffer, " + ",
                out.size(region.layout.offset * element_size(region.type.dtype)));
}

Texts starts_of(const Writer& out, const std::vector<Region>& regions) {
  Texts starts;
  for (const Region& region : regions) starts.push_back(start_of(out, region));
  return starts;
}

void write_block(Writer& out, const std::string& name, SymInt bytes) {
  const bool on_stack = !bytes.is_symbolic() && bytes > 0 && bytes <= kLargestOnStack;
  out.line("Block<", on_stack ? out.size(bytes) : "", "> ", name, "(", out.size(bytes), ");");
}

SymInt bytes_of(const TensorType& type) { return product(type.shape) * element_size(type.dtype); }

}  // namespace

std::string Routines::add(const ir::Function& function) {
  std::string name = StrCat("kernel", count_++);
  absl::StrAppend(&text_, ir::cpp_text(function, name), "\n");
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
                                     [&](const Region& region) { return region.buffer == b; });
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
  for (const auto& [role, id, size] : kernel.nest.arguments) {
    std::string& argument = arguments.emplace_back("0");
    if (role == ir::Argument::kSize) argument = out.size(size);
    if (role == ir::Argument::kBuffer) argument = StrCat("address(b", id, ")");
    if (role == ir::Argument::kConstant)
      argument = StrCat("address(", add(kernel.constants[id]), ")");
    if (role == ir::Argument::kPartialSums) argument = StrCat("address(Bytes(sums", id, "))");
  }
  arguments.emplace_back("0");
  out.line("const int64_t arguments[] = {", StrJoin(arguments, ", "), "};");
  out.line("int32_t status = ", static_cast<int>(ir::kInexact), ";");
  for (const ir::Lowered* form : {&kernel.fast, kernel.exact ? &*kernel.exact : nullptr}) {
    if (form == nullptr) continue;
    out.line("if (status & ", static_cast<int>(ir::kInexact), ") {");
    for (const std::string& line : clearing) out.line(line);
    write_block(out, "scratch", form->scratch_bytes);
    out.line("status = ", add(form->function), "(arguments, 0, 0, ",
             out.size(kernel.nest.extents.empty() ? SymInt(1) : kernel.nest.extents[0]),
             ", Bytes(scratch));");
    out.line("}");
  }
  out.line("if (status != 0) return false;");
  for (size_t a = 0; a < kernel.accumulators.size(); ++a) {
    const fusion::Accumulator& sums = kernel.accumulators[a];
    if (!sums.wide) continue;
    out.loops({sums.elements}, [&](const Texts& i) {
      out.line("store<float>(b", sums.buffer, ", ", i[0], ", load<double>(sums", a, ", ", i[0],
               "));");
    });
  }
}

bool Routines::write_control(Writer& out, const fusion::Step& step) {
  const fusion::Term& term = step.term;
  const Opaque* opaque = as_opaque(*term.primitive, term.attributes);
  const std::optional<Control> control = opaque != nullptr ? opaque->control() : std::nullopt;
  if (!control) return false;
  Texts sources = starts_of(out, step.inputs);
  Texts results = starts_of(out, step.outputs);
  const Graph& first = *control->bodies[0];
  if (term.is(kCheckpoint)) call(out, add(first), sources, results);
  if (term.is(kCond)) {
    const auto middle = sources.begin() + 1 + static_cast<ptrdiff_t>(first.source_count());
    out.line("if (load<bool>(", sources[0], ", 0)) {");
    call(out, add(first), {sources.begin() + 1, middle}, results);
    out.line("} else {");
    call(out, add(*control->bodies[1]), {middle, sources.end()}, results);
    out.line("}");
  }
  if (!term.is(kScan) && !term.is(kWhileLoop)) return true;

  // The outputs hold the carry, and each step's new carry is copied back to them.
  for (size_t i = 0; i < control->carried; ++i) {
    const TensorType& type = step.outputs[i].type;
    out.line("copy(", results[i], ", ", sources[i], ", ", out.bytes(type), ");");
    write_block(out, StrCat("next", i), bytes_of(type));
    sources[i] = std::exchange(results[i], StrCat("Bytes(next", i, ")"));
  }
  const SymInt steps = term.is(kScan) ? step.inputs[control->carried].type.shape[0]
                                      : control->max_steps.value_or(INT64_MAX);
  out.loops({steps}, [&](const Texts& count) {
    if (term.is(kWhileLoop)) out.line("if (!load<bool>(", sources[0], ", 0)) break;");
    const std::string index =
        control->reverse ? StrCat(out.size(steps - 1), " - ", count[0]) : count[0];
    const auto entry = [&](const TensorType& type) {
      return StrCat(" + (", index, ") * ", out.bytes({without_dim(type.shape, 0), type.dtype}));
    };
    for (size_t i = control->carried; i < first.inputs().size(); ++i)
      sources[i] += entry(step.inputs[i].type);
    for (size_t i = control->carried; i < results.size(); ++i)
      results[i] += entry(step.outputs[i].type);
    call(out, add(first), sources, results);
    for (size_t i = 0; i < control->carried; ++i) {
      out.line("copy(", sources[i], ", ", results[i], ", ", out.bytes(step.outputs[i].type), ");");
    }
  });
  return true;
}

std::string Routines::add(const Graph& source) {
  const Graph graph = simplify(source);
  const fusion::Schedule schedule(graph, {.packed_results = true, .contracts = contracts_},
                                  target_);
  std::string name = StrCat("routine", count_++);
  Writer out(symbols_);
  std::string parameters;
  for (const std::string& size : sizes_) parameters += ", [[maybe_unused]] int64_t " + size;
  out.line("bool ", name,
           "([[maybe_unused]] const Bytes* sources, [[maybe_unused]] const Bytes* results",
           parameters, ") {");
  write_buffers(out, schedule);
  for (const fusion::Step& step : schedule.steps) {
    out.line("// ", step.kernel ? step.kernel->name : step.term.primitive->name);
    out.line("{");
    if (step.kernel) {
      write_kernel(out, *step.kernel);
    } else if (!write_control(out, step)) {
      write_plain_op(out, step);
    }
    out.line("}");
  }
  for (size_t i = 0; i < schedule.results.size(); ++i) {
    const Region& result = schedule.results[i];
    out.line("copy(results[", i, "], ", start_of(out, result), ", ", out.bytes(result.type), ");");
  }
  out.line("return true;");
  out.line("}");
  absl::StrAppend(&text_, out.text(), "\n");
  return name;
}

}  // namespace lamina::internal::exporting
