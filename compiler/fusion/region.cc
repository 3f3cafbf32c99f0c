#include "lamina/compiler/fusion/region.h"

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/compiler/ir/print.h"
#include "lamina/compiler/ir/verify.h"
#include "lamina/core/base/log.h"

namespace lamina::internal::fusion {
namespace {

using ir::Op;
using ir::Ref;
// Addresses are int64 values. An empty Ref is one that has yet to be chosen.
using Addresses = std::vector<Ref>;

// A processor cannot foresee the order in which a kernel goes through a small matrix, so a scan
// over more bytes than the cache holds asks for its next entries, if their size lies in this range.
constexpr int64_t kSmallestFetch = 1 << 10;
constexpr int64_t kLargestFetch = 16 << 10;
constexpr int64_t kFewestFetchedBytes = 512 << 10;

bool is_written(const Schedule& schedule, int buffer) {
  return std::ranges::any_of(schedule.steps, [&](const Step& step) {
    return std::ranges::count(step.outputs, buffer, &BufferView::buffer) != 0;
  });
}

class RegionWriter {
 public:
  explicit RegionWriter(Region& region) : region_(region), out_({}) {}

  void run(const Step& step) {
    failed_ = out_.variable(out_.constant({ir::Kind::kInt32}, 0));
    // One pass of a loop, so that a failure has something to break out of.
    out_.loop(out_.integer(0), out_.integer(1));
    control(step, [&](int buffer) { return argument({ir::Argument::kBuffer, buffer}); });
    out_.end();
    out_.add(Op::kReturn, {}, out_.get(failed_));
    region_.function = without_dead_code(out_.function());
  }

 private:
  Ref argument(const ir::Argument& what, ir::Kind kind = ir::Kind::kInt64) {
    return out_.add(Op::kArgument, {kind}, {}, {}, {}, place_of(region_.arguments, what));
  }
  Ref size(SymInt value) {
    return value.is_symbolic() ? argument({ir::Argument::kSize, 0, value}) : out_.integer(value);
  }
  Ref start_of(const BufferView& view, Ref buffer) {
    return buffer + size(view.layout.offset * element_size(view.type.dtype));
  }

  // The workspace is a stack.
  Ref allocate(SymInt bytes) {
    const Ref address = argument({ir::Argument::kWorkspace}) + size(used_);
    used_ += room_for(bytes);
    region_.workspace_bytes = sym_max(region_.workspace_bytes, used_);
    return address;
  }

  // ---- Calls.

  void list(int64_t position, Ref address) {
    out_.add(Op::kStore, {}, out_.parameter(ir::Parameter::kScratch), out_.integer(0), address,
             position);
  }
  Ref call(const Region::Call& what) {
    region_.calls.push_back(what);
    return out_.add(Op::kCall, {ir::Kind::kInt32},
                    argument({ir::Argument::kCallee}, ir::Kind::kPointer),
                    out_.parameter(ir::Parameter::kScratch), {}, std::ssize(region_.calls) - 1);
  }
  void leave_if_failed() {
    out_.add(Op::kBreakIf, {}, convert(out_.get(failed_), ir::Kind::kBool));
  }
  void call_or_leave(const Region::Call& what) {
    out_.set(failed_, 1 - call(what));
    leave_if_failed();
  }
  void copy(Ref to, Ref from, const TensorType& type) {
    if (to.id == from.id) return;
    list(0, to);
    list(1, from);
    call_or_leave({.kind = Region::Call::kCopy, .bytes = bytes_of(type)});
  }
  Ref test(Ref address) {
    list(0, address);
    return convert(call({Region::Call::kTest}), ir::Kind::kBool);
  }

  // ---- Bodies.

  Addresses place_buffers(const Schedule& body, const Addresses& sources, const Addresses& homes) {
    Addresses buffers(body.buffers.size());
    for (size_t i = homes.size(); i-- > 0;) {
      if (homes[i]) buffers[body.results[i].buffer] = homes[i];
    }
    const Ref arena = allocate(body.arena_bytes);
    for (size_t b = 0; b < buffers.size(); ++b) {
      const Buffer& buffer = body.buffers[b];
      if (buffer.home == Buffer::kSource) buffers[b] = sources[buffer.position];
      if (buffer.home == Buffer::kArena) buffers[b] = arena + out_.integer(buffer.position);
      if (buffer.home != Buffer::kConstant) continue;
      buffers[b] = argument({ir::Argument::kConstant, static_cast<int>(region_.constants.size())});
      region_.constants.push_back(buffer.constant);
    }
    // Temporaries of symbolic size reuse the blocks of dead ones that have the same size.
    HashMap<int64_t, Addresses> unused;
    for (const Step& step : body.steps) {
      for (const BufferView& output : step.outputs) {
        if (buffers[output.buffer]) continue;
        const SymInt bytes = bytes_of(body.buffers[output.buffer].type);
        Addresses& blocks = unused[bits_of(bytes)];
        if (blocks.empty()) blocks.push_back(allocate(bytes));
        buffers[output.buffer] = blocks.back();
        blocks.pop_back();
      }
      for (const int dead : step.dying) {
        if (body.buffers[dead].home == Buffer::kTensor)
          unused[bits_of(bytes_of(body.buffers[dead].type))].push_back(buffers[dead]);
      }
    }
    return buffers;
  }

  // Runs the steps, and leaves each result that has a home there. Returns where all the results
  // are.
  Addresses run_body(const Schedule& body, const Addresses& sources, const Addresses& homes) {
    const SymInt used = used_;
    const Addresses buffers = place_buffers(body, sources, homes);
    const int64_t table =
        std::exchange(region_.table_size, region_.table_size + std::ssize(buffers));
    std::vector<bool> is_listed(buffers.size());
    for (const Step& step : body.steps) {
      if (step.control != nullptr) {
        control(step, [&](int buffer) { return buffers[buffer]; });
        continue;
      }
      for (const std::vector<BufferView>* views : {&step.inputs, &step.outputs}) {
        for (const BufferView& view : *views) {
          if (view.buffer == kNone || is_listed[view.buffer]) continue;
          list(table + view.buffer, buffers[view.buffer]);
          is_listed[view.buffer] = true;
        }
      }
      call_or_leave({Region::Call::kStep, &body, &step, table});
    }
    Addresses results;
    for (const BufferView& result : body.results)
      results.push_back(start_of(result, buffers[result.buffer]));
    for (size_t i = 0; i < results.size(); ++i) {
      if (homes[i]) copy(homes[i], results[i], body.results[i].type);
    }
    used_ = used;
    return results;
  }

  // ---- Loops and branches.

  void control(const Step& step, absl::FunctionRef<Ref(int)> buffer_at) {
    Addresses operands;
    Addresses outputs;
    for (const BufferView& view : step.inputs)
      operands.push_back(start_of(view, buffer_at(view.buffer)));
    for (const BufferView& view : step.outputs) outputs.push_back(buffer_at(view.buffer));
    const ControlPlan& plan = *step.control;
    const SymInt used = used_;
    if (step.term.is(kCheckpoint)) {
      branch(plan.bodies[0], operands, outputs);
    } else if (step.term.is(kCond)) {
      const auto middle =
          operands.begin() + 1 + static_cast<ptrdiff_t>(plan.control.bodies[0]->source_count());
      out_.branch(test(operands[0]));
      branch(plan.bodies[0], {operands.begin() + 1, middle}, outputs);
      out_.otherwise();
      used_ = used;
      branch(plan.bodies[1], {middle, operands.end()}, outputs);
      out_.end();
    } else {
      loop(step, operands, outputs);
    }
    used_ = used;
  }

  // A source that the body changes is first copied to the output that it becomes, which may be
  // where it is.
  void branch(const Schedule& body, Addresses sources, const Addresses& outputs) {
    for (int b = 0; b < std::ssize(body.buffers); ++b) {
      const Buffer& buffer = body.buffers[b];
      if (buffer.home != Buffer::kSource || !is_written(body, b)) continue;
      const auto result = std::ranges::find_if(body.results, [&](const BufferView& view) {
        return body.source_of(view) == buffer.position;
      });
      const Ref own = result != body.results.end() ? outputs[result - body.results.begin()]
                                                   : allocate(bytes_of(buffer.type));
      copy(own, std::exchange(sources[buffer.position], own), buffer.type);
    }
    run_body(body, sources, outputs);
  }

  // For each tensor of the carry: the one that takes over its buffer for the next step, or kNone.
  static std::vector<int> successors_of(const ControlPlan& plan) {
    const Schedule& body = plan.bodies[0];
    const auto carried = static_cast<int>(plan.control.carried);
    std::vector<int> successors(carried, kNone);
    for (int i = 0; i < carried; ++i) {
      const int from = body.source_of(body.results[i]);
      if (from != kNone && from < carried && !plan.borrowed[from] &&
          (successors[from] == kNone || from == i))
        successors[from] = i;
    }
    return successors;
  }

  void loop(const Step& step, const Addresses& operands, const Addresses& outputs) {
    const ControlPlan& plan = *step.control;
    const size_t carried = plan.control.carried;
    const std::vector<int> successors = successors_of(plan);
    // Variables. A carry that keeps its buffer lives in its output, and needs none.
    Addresses carry(carried);
    Addresses spares(carried);
    for (size_t i = 0; i < carried; ++i) {
      const TensorType& type = step.outputs[i].type;
      const bool stays = std::cmp_equal(successors[i], i);
      const Ref first =
          plan.borrowed[i] ? operands[i] : (stays ? outputs[i] : allocate(bytes_of(type)));
      copy(first, operands[i], type);
      if (!stays) carry[i] = out_.variable(first);
      if (!plan.borrowed[i] && std::ranges::count(successors, static_cast<int>(i)) == 0)
        spares[i] = out_.variable(allocate(bytes_of(type)));
    }

    const bool is_scan = step.term.is(kScan);
    const Ref steps = size(is_scan ? step.inputs[carried].type.shape[0]
                                   : plan.control.max_steps.value_or(INT64_MAX));
    const Ref count = out_.loop(out_.integer(0), steps);
    const Ref index = plan.control.reverse ? steps - 1 - count : count;
    const auto entry = [&](Ref all, const TensorType& type) {
      const SymInt bytes = bytes_of({without_dim(type.shape, 0), type.dtype});
      const Ref address = all + index * size(bytes);
      if (hinted(bytes) >= kSmallestFetch && hinted(bytes) <= kLargestFetch &&
          hinted(bytes_of(type)) >= kFewestFetchedBytes) {
        list(0, plan.control.reverse ? address - size(bytes) : address + size(bytes));
        call({.kind = Region::Call::kFetch, .bytes = bytes});
      }
      return address;
    };
    Addresses sources = operands;
    Addresses homes(outputs.size());
    for (size_t i = 0; i < carried; ++i) {
      sources[i] = carry[i] ? out_.get(carry[i]) : outputs[i];
      if (spares[i]) homes[i] = out_.get(spares[i]);
    }
    for (size_t k = carried; k < plan.control.bodies[0]->inputs().size(); ++k)
      sources[k] = entry(operands[k], step.inputs[k].type);
    for (size_t i = carried; i < outputs.size(); ++i)
      homes[i] = entry(outputs[i], step.outputs[i].type);
    if (!is_scan) out_.add(Op::kBreakIf, {}, !test(sources[0]));
    const Addresses results = run_body(plan.bodies[0], sources, homes);
    for (size_t i = 0; i < carried; ++i) {
      if (carry[i]) out_.set(carry[i], spares[i] ? homes[i] : results[i]);
      // The buffer that falls free is at the end of the chain of those that take over from this
      // one.
      size_t last = i;
      while (spares[i] && successors[last] != kNone) last = successors[last];
      if (spares[i]) out_.set(spares[i], sources[last]);
    }
    out_.end();
    leave_if_failed();

    for (size_t i = 0; i < carried; ++i) {
      if (carry[i]) copy(outputs[i], out_.get(carry[i]), step.outputs[i].type);
    }
  }

  Region& region_;
  ir::Builder out_;
  // A variable: whether a step has failed.
  Ref failed_;
  SymInt used_ = 0;
};

}  // namespace

Region::Region(const Step& step) {
  RegionWriter(*this).run(step);
  verify(function);
  if (is_logged("ir")) log_message(text(step.term.primitive->name, ":\n", to_text(function)));
}

}  // namespace lamina::internal::fusion
