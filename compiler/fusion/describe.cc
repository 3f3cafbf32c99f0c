#include "lamina/compiler/fusion/describe.h"

#include <map>

#include "absl/strings/str_join.h"

namespace lamina::internal::fusion {
namespace {

std::string counted(int64_t count, const char* noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

std::string listed(const std::vector<BufferView>& views) {
  std::vector<std::string> names;
  for (const BufferView& view : views) {
    if (view.buffer != kNone)
      names.push_back(text('b', view.buffer, ": ", short_name(view.type.dtype), view.type.shape));
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace

std::string summary_of(const Schedule& schedule) {
  int64_t kernels = 0;
  int64_t regions = 0;
  int64_t ops = 0;
  std::map<std::pair<std::string, std::string>, int64_t> unfused;
  for_each_step(schedule, [&](const Step& step) {
    ++(step.kernel ? kernels : (step.control != nullptr ? regions : ops));
    if (step.is_prebuilt()) ++unfused[{step.term.primitive->name, step.reason}];
  });
  std::string lines = text(counted(kernels, "fused kernel"), ", ", counted(regions, "region"),
                           " and ", counted(ops, "unfused op"), "\n");
  for (const auto& [op, count] : unfused)
    lines +=
        text("  ", op.first, count == 1 ? "" : text(" (", count, " times)"), ": ", op.second, "\n");
  return lines;
}

std::string steps_of(const Schedule& schedule, const std::string& indent) {
  std::string lines;
  for (const Step& step : schedule.steps) {
    const bool has_loops = step.kernel && !step.kernel->nest.extents.empty();
    lines += text(indent, step.kernel ? step.kernel->name : step.term.primitive->name,
                  has_loops ? text(" over ", step.kernel->nest.extents) : "", " of (",
                  listed(step.inputs), ") gives ", listed(step.outputs), "\n");
    if (step.control == nullptr) continue;
    for (const Schedule& body : step.control->bodies) {
      if (&body != step.control->bodies.data()) lines += indent + "else\n";
      lines += steps_of(body, indent + "  ");
    }
  }
  return lines;
}

}  // namespace lamina::internal::fusion
