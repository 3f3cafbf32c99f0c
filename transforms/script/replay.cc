#include "lamina/transforms/script/replay.h"

#include <algorithm>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

// A block's result depends on a value that is not known.
struct UnknownResult {};

struct DrawnKey {
  const Tensor* key;
  bool* reached_bottom;
  void list(AttributeList& /*out*/) const {}
};

constinit const Primitive kDrawnKey = {
    .name = "next_key",
    .family = Family::kOpaque,
    .infer_opaque = [](const Call& call) { return TypeList{call.get<DrawnKey>().key->type()}; },
    .run =
        [](const Call& call) {
          const auto& drawn = call.get<DrawnKey>();
          if (drawn.reached_bottom != nullptr) *drawn.reached_bottom = true;
          return TensorList{*drawn.key};
        },
    .operand_count = 0,
    .draws = true,
};

bool all_known(Tensors values) {
  return std::all_of(values.begin(), values.end(), [](const Tensor& x) { return x.defined(); });
}

bool is_younger(const Tensor& x, const Level* level) {
  return x.defined() && x.impl().kind == TensorImpl::Kind::kWrapper &&
         static_cast<const Wrapper&>(x.impl()).level > (level != nullptr ? level->id() : 0);
}

}  // namespace

Tensor announce_key(const Tensor& key, bool* reached_bottom) {
  return std::move(dispatch_all(kDrawnKey, {}, DrawnKey{&key, reached_bottom})[0]);
}

TensorOptions number_options(const Script& script, const Step& step) {
  const TensorType* type = &script.types[step.first_output];
  // The last tensor, since the first of `where` is its condition.
  for (const int64_t operand : step.operands) {
    if (operand >= 0) type = &script.types[operand];
  }
  return {step.primitive == &kFull ? type->dtype : compute_dtype(type->dtype), type->device};
}

void Replay::run_to(const Script& script, size_t end) {
  script_ = &script;
  const size_t known = values_.size();
  values_.resize(std::max(known, script.types.size()));
  last_use_.resize(values_.size());
  if (levels_.empty()) {
    levels_.push_back(nullptr);
    for (; source_count_ < script.signature.inputs.size(); ++source_count_) {
      values_[source_count_] = source(source_count_, sized_type(source_count_));
    }
  }
  levels_[0] = level_stack.top;
  for (size_t i = ordinals_.size(); i < end; ++i) {
    const Step& step = script.steps[i];
    ordinals_.push_back(step.primitive == &kConstant ? constant_count_++ : 0);
    if (step.primitive == &kSource) {
      values_[step.first_output] = source(source_count_++, sized_type(step.first_output));
    }
    for (const int64_t operand : step.operands) {
      if (operand >= 0) last_use_[operand] = i;
    }
  }
  run(std::exchange(done_, end), end, pending_);
}

std::optional<size_t> Replay::yield_of(size_t enter) const {
  const uint32_t depth = script_->steps[enter].depth;
  for (size_t i = enter + 1; i < ordinals_.size(); ++i) {
    const Step& step = script_->steps[i];
    if (step.primitive == &kYield && step.depth == depth) return i;
    if (step.primitive == &kEnter && step.depth <= depth) break;
  }
  return std::nullopt;
}

void Replay::run(size_t begin, size_t end, std::vector<Block>& blocks) {
  for (size_t at = begin; at < end; ++at) {
    const Step& step = script_->steps[at];
    const Primitive* primitive = step.primitive;
    TensorList operands;
    for (const int64_t operand : step.operands) {
      if (operand >= 0) operands.push_back(values_[operand]);
    }
    TensorList outputs;
    if (primitive == &kEnter) {
      if (const std::optional<size_t> yield = yield_of(at)) {
        blocks.emplace_back(at, *yield);
        at = *yield;
      } else {
        // The block has no kYield yet, so its steps run inline, on whichever inputs are known.
        levels_.resize(step.depth + 1, level_stack.top);
        levels_[step.depth] = level_stack.top;
        open_.resize(step.depth + 1);
        open_[step.depth] = at;
      }
    } else if (primitive == &kYield) {
      blocks.emplace_back(open_[step.depth], at);
    } else if (primitive == &kApply) {
      outputs = apply(at, operands, blocks);
    } else if (primitive == &kSource || primitive == &kSizeQuery || primitive == &kEnd) {
      continue;
    } else if (!all_known(operands)) {
      outputs.resize(step.output_count);
    } else if (primitive == &kInput) {
      outputs.push_back(operands.empty() ? Tensor() : operands[0]);
    } else if (primitive == &kOuterWrite) {
      check_outer_write(at);
    } else if (primitive == &kReadSize) {
      read_size(operands[0], sized_attributes(step).get().as<ReadSizeAttributes>().item);
    } else if (primitive == &kDraw) {
      outputs.push_back(announce_key(operands[0]));
    } else {
      const Suspend there(level_for(step, operands));
      outputs = run_op(at, std::move(operands));
    }
    std::move(outputs.begin(), outputs.end(), values_.data() + step.first_output);
  }
}

// A view of an outer tensor is read outside the blocks that have begun since, and may outlive them.
Level* Replay::level_for(const Step& step, Tensors operands) const {
  if (step.depth + 1 >= levels_.size()) return level_stack.top;
  Level* const outer = levels_[step.depth];
  const auto is_inner = [&](const Tensor& x) { return is_younger(x, outer); };
  return std::any_of(operands.begin(), operands.end(), is_inner) ? level_stack.top : outer;
}

TensorList Replay::run_block(const Block& block, Tensors inputs, std::vector<int64_t>* exports) {
  const auto [enter, yield] = block;
  const Step& last = script_->steps[yield];
  levels_.resize(last.depth, levels_.back());
  levels_.push_back(level_stack.top);
  size_t at = enter + 1;
  for (const Tensor& input : inputs) {
    // Size queries may come between the inputs.
    while (script_->steps[at].primitive != &kInput) ++at;
    values_[script_->steps[at++].first_output] = current(input);
  }
  std::vector<Block> inner;
  const uint32_t outer_exporting =
      std::exchange(exporting_, exports != nullptr ? last.depth : exporting_);
  run(at, yield, inner);
  exporting_ = outer_exporting;
  levels_.resize(last.depth);

  TensorList results;
  for (const int64_t operand : last.operands) results.push_back(values_[operand]);
  if (!all_known(results)) throw UnknownResult();
  for (size_t v = script_->steps[enter].first_output; exports != nullptr && v < last.first_output;
       ++v) {
    // Until the script's end has been seen, any value may yet be used.
    const bool is_used = last_use_[v] > yield || script_->steps[done_ - 1].primitive != &kEnd;
    if (!is_used || !values_[v].defined() || !level_stack.top->owns(values_[v])) continue;
    exports->push_back(static_cast<int64_t>(v));
    results.push_back(values_[v]);
  }
  return results;
}

TensorList Replay::apply(size_t position, Tensors operands, std::vector<Block>& blocks) {
  const Step& step = script_->steps[position];
  const OwnedAttributes attributes = sized_attributes(step);
  const auto& [staged, settings] = attributes.get().as<ApplyAttributes>();
  const std::vector<Block> own(blocks.end() - static_cast<ptrdiff_t>(staged->block_count),
                               blocks.end());
  blocks.resize(blocks.size() - own.size());
  if (!all_known(operands)) return TensorList(step.output_count);

  std::vector<int64_t> exports;
  const auto first = [&, may_export = staged->exports](Tensors inputs) {
    return run_block(own.front(), inputs, may_export ? &exports : nullptr);
  };
  const auto second = [&](Tensors inputs) { return run_block(own.back(), inputs, nullptr); };
  const ListFunction functions[] = {first, second};
  TensorList outputs;
  try {
    outputs = staged->run(operands, settings, {functions, staged->block_count});
  } catch (const UnknownResult&) {
    return TensorList(step.output_count);
  }
  for (size_t i = 0; i < exports.size(); ++i) values_[exports[i]] = outputs[step.output_count + i];
  for (const size_t write : std::exchange(waiting_writes_, {})) check_outer_write(write);
  outputs.resize(step.output_count);
  for (Tensor& output : outputs) output = current(output);
  return outputs;
}

TensorList Replay::run_op(size_t position, TensorList tensors) {
  const Step& step = script_->steps[position];
  const OwnedAttributes attributes = sized_attributes(step);
  if (step.primitive == &kConstant) {
    if (Tensor values = constant(ordinals_[position]); values.defined()) return {std::move(values)};
    const Device device = attributes.get().as<TypeAttributes>().type.device;
    return dispatch_all(kConstant, {},
                        ConstantAttributes{literals_.constants[ordinals_[position]], device});
  }

  TensorList numbers(step.operands.size());
  OperandList operands;
  bool has_tensor_for_number = false;
  for (size_t i = 0, slot = step.first_number, next = 0; i < step.operands.size(); ++i) {
    const int64_t operand = step.operands[i];
    if (operand >= 0) {
      operands.emplace_back(tensors[next++]);
    } else if (!is_literal(operand)) {
      const Scalar fixed = number_of(operand, 0);
      operands.emplace_back(fixed.is_symbolic() ? Scalar(size(fixed.to<SymInt>())) : fixed);
    } else {
      numbers[i] = number(slot);
      has_tensor_for_number = has_tensor_for_number || numbers[i].defined();
      operands.push_back(numbers[i].defined()
                             ? Operand(numbers[i])
                             : Operand(number_of(operand, literals_.numbers[slot])));
      ++slot;
    }
  }
  if (step.primitive == &kFull) {
    const TensorType& type = attributes.get().as<TypeAttributes>().type;
    return has_tensor_for_number
               ? results(dispatch(kClone, {expanded(numbers[0], type.shape)}))
               : dispatch_all(kFull, {}, FullAttributes{type, operands[0].number()});
  }
  if (!has_tensor_for_number) return dispatch_all({*step.primitive, operands, attributes.get()});
  // Compute in float32, since an eager kernel does not round a number to 16 bits before using it.
  for (Tensor& x : tensors) x = x.to(compute_dtype(x.dtype()));
  return results(dispatch({*step.primitive, operands, attributes.get()})
                     .to(script_->types[step.first_output].dtype));
}

void Replay::check_outer_write(size_t position) {
  const Step& step = script_->steps[position];
  const OwnedAttributes attributes = sized_attributes(step);
  const auto& write = attributes.get().as<OuterWriteAttributes>();
  // A checkpoint makes its writes after it has run.
  if (exporting_ > write.depth) {
    last_use_[step.operands[0]] = SIZE_MAX;
    return waiting_writes_.push_back(position);
  }
  const Tensor pure = current(values_[step.operands[0]]);
  if (write.depth > levels_.size() || !is_younger(pure, levels_[write.depth - 1])) return;
  fail_outer_write(write.op, static_cast<const Wrapper&>(pure.impl()).transform, write.target);
}

OwnedAttributes Replay::sized_attributes(const Step& step) {
  if (step.attributes.get().empty()) return {};
  return {step.attributes.get(), [&](SymInt each) { return size(each); }};
}

TensorType Replay::sized_type(size_t value) {
  TensorType type = script_->types[value];
  map_sizes([&](SymInt each) { return size(each); }, type);
  return type;
}

}  // namespace lamina::internal
