#include "lamina/transforms/custom/custom_record.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_replace.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/tape.h"

namespace lamina {
namespace internal {
namespace {

std::string name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> full(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return absl::StrReplaceAll(full != nullptr ? full.get() : type.name(),
                             {{"(anonymous namespace)::", ""}, {"lamina::", ""}});
}

// The level under which a user's rule runs. It lets the rule take views and write as any user code
// can, but refuses writes to the tensors passed in, which belong to other levels.
class RuleLevel final : public Level {
 public:
  RuleLevel(const CustomRecord& record, const char* rule, Tensors handed, bool may_draw = true)
      : Level("custom", "a custom function", Reach::kOwnTensors),
        record_(record),
        rule_(rule),
        handed_(handed),
        may_draw_(may_draw) {}

  TensorList process(const Call& draw) override {
    if (!may_draw_) {
      fail(describe(),
           ": a random op cannot reach a vmap that maps none of the function's inputs.\n",
           "  Draw outside, and pass the numbers as an argument.");
    }
    return dispatch_all(draw);
  }

  void check_write(const char* op, const Tensor& target, const Tensor& /*value*/) const override {
    const Footprint written(target);
    for (const Tensor& x : handed_) {
      if (!written.overlaps(Footprint(x))) continue;
      fail(op, ": ", describe(), " cannot write to a ", x.type(),
           " tensor that it was given.\n  Write to a clone() of it.");
    }
  }

  Tensor read(const Tensor& x, const char* /*op*/, const char* /*remedy*/) override { return x; }
  Tensor inner_value(const Tensor& x) const override { return x; }
  std::string describe() const override { return text(record_.name(), "::", rule_); }

 private:
  const CustomRecord& record_;
  const char* rule_;
  Tensors handed_;
  bool may_draw_;
};

using Places = std::vector<std::optional<size_t>>;

// Maps each of a rule's `count` parameters or results to a position in `types`. A rule may list
// every Tensor, or leave out the undefined ones, or the integer ones too.
std::optional<Places> find_places(const Flags& present, const TypeList& types,
                                  std::optional<size_t> count) {
  Places places;
  for (size_t i = 0, next = 0; i < present.size(); ++i) {
    places.push_back(present[i] ? std::optional(next++) : std::nullopt);
  }
  if (!count || places.size() == *count) return places;
  std::erase(places, std::nullopt);
  if (places.size() == *count) return places;
  std::erase_if(places, [&](const auto& place) { return !has_derivative(types[*place].dtype); });
  return places.size() == *count ? std::optional(places) : std::nullopt;
}

}  // namespace

CustomRecord::CustomRecord(const CustomRules& rules, std::shared_ptr<const Box> arguments,
                           Flags present)
    : rules_(&rules), arguments_(std::move(arguments)), inputs_present_(std::move(present)) {}

std::string CustomRecord::name() const { return name_of(rules_->type); }

TensorList CustomRecord::forward(Tensors inputs, bool batched, bool may_draw) {
  RuleLevel level(*this, batched ? "batch" : "forward", inputs, may_draw);
  Context context;
  const auto forwarded = (batched ? rules_->batch : rules_->forward)(context, *arguments_, inputs);
  outputs_present_ = defined_flags(forwarded.handles);
  TensorList all = list_of(inputs, picked(forwarded.handles, outputs_present_));
  const size_t visible = all.size();
  saved_.clear();
  for (const Tensor& x : context.tensors_) {
    const auto same = [&](const Tensor& other) { return &other.impl() == &x.impl(); };
    saved_.push_back(std::find_if(all.begin(), all.end(), same) - all.begin());
    if (saved_.back() == all.size()) all.push_back(x);
  }
  input_types_.clear();
  output_types_.clear();
  for (size_t i = 0; i < all.size(); ++i) {
    TensorType type = all[i].type();
    if (batched && (type.shape.empty() || type.shape[0] != inputs[0].size(0))) {
      fail(name(), "::batch must give and save tensors with the batch of ", inputs[0].size(0),
           " in front, and one is ", type);
    }
    if (batched) type.shape = without_dim(type.shape, 0);
    if (i < visible) (i < inputs.size() ? input_types_ : output_types_).push_back(std::move(type));
  }
  result_ = forwarded.result;
  context_.entries_ = std::move(context.entries_);
  all.erase(all.begin(), all.begin() + inputs.size());
  for (Tensor& output : all) output = current(output);
  return all;
}

TensorList CustomRecord::call_rule(bool backward, Tensors saved, Tensors given) const {
  const CustomRules::Derivative& rule = backward ? rules_->backward : rules_->jvp;
  const TypeList& from = backward ? output_types_ : input_types_;
  const TypeList& to = backward ? input_types_ : output_types_;
  const TensorList handed = list_of(saved, given);
  RuleLevel level(*this, backward ? "backward" : "jvp", handed);

  const auto sources = find_places(backward ? outputs_present_ : inputs_present_, from, rule.arity);
  if (!sources) {
    fail(level.describe(), " takes ", *rule.arity, " tensors, and must take one for each of the ",
         from.size(), " that forward ", backward ? "returns" : "takes");
  }
  TensorList parameters;
  for (const auto& place : *sources) parameters.push_back(place ? given[*place] : Tensor());
  Context context = context_;
  context.tensors_ = list_of(saved);
  const TensorList returned = rule.call(context, parameters);

  const auto targets =
      find_places(backward ? inputs_present_ : outputs_present_, to, returned.size());
  if (!targets) {
    fail(level.describe(), " returned ", returned.size(),
         " tensors, and must return one for each of the ", to.size(), " that forward ",
         backward ? "takes" : "returns");
  }
  TensorList derivatives(to.size());
  for (size_t i = 0; i < returned.size(); ++i) {
    const std::optional<size_t> place = (*targets)[i];
    if (!place || !returned[i].defined() || !has_derivative(to[*place].dtype)) continue;
    const Tensor& value = returned[i];
    const TensorType& type = to[*place];
    // A cotangent may have the shape that its input was broadcast to, and a tangent may need
    // broadcasting.
    if (backward ? !broadcasts_to(type.shape, value.shape())
                 : !broadcasts_to(value.shape(), type.shape)) {
      fail(level.describe(), " returned ", value.type(), " for tensor ", *place, ", which is ",
           type);
    }
    const Tensor converted = value.to({type.dtype, type.device});
    derivatives[*place] =
        snapshot(backward ? sum_to(converted, type.shape) : expanded(converted, type.shape));
  }
  return derivatives;
}

// A rule that was left out is the transpose of the other.
TensorList CustomRecord::derivative(bool backward, Tensors saved, Tensors given) const {
  const char* wanted = backward ? "backward" : "jvp";
  const char* other = backward ? "jvp" : "backward";
  const TypeList& types = backward ? input_types_ : output_types_;
  TensorList derivatives;
  if ((backward ? rules_->backward : rules_->jvp).call != nullptr) {
    derivatives = call_rule(backward, saved, given);
  } else if ((backward ? rules_->jvp : rules_->backward).call == nullptr) {
    fail(name(), " cannot be differentiated, since it has neither backward nor jvp.\n",
         "  Give it one, or detach() its inputs.");
  } else {
    try {
      derivatives = transpose_lists(
          [&](Tensors linear) { return call_rule(!backward, saved, linear); }, types, given);
    } catch (const NotLinearError& error) {
      const std::string_view cause = error.what();
      fail(name(), " has no ", wanted, ", and its ", other,
           " cannot stand in, since it is not linear.\n", "  Give it a ", wanted,
           ". The cause: ", cause.substr(0, cause.find('\n')));
    }
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (!derivatives[i].defined()) derivatives[i] = zeros_of(types[i]);
  }
  return derivatives;
}

TensorList CustomRecord::jvp(Tensors saved, Tensors tangents) const {
  return derivative(/*backward=*/false, saved, tangents);
}

TensorList CustomRecord::backward(Tensors saved, Tensors cotangents) const {
  return derivative(/*backward=*/true, saved, cotangents);
}

bool CustomRecord::is_same(const CustomRecord& other) const {
  const auto same_box = [](const Box& a, const Box& b) {
    return a.type() == b.type() && a.key() == b.key();
  };
  const auto same_entry = [&](const Context::Entry& a, const Context::Entry& b) {
    return same_box(*a.box, *b.box);
  };
  const std::vector<Context::Entry>& entries = other.context_.entries_;
  return rules_ == other.rules_ && same_box(*arguments_, *other.arguments_) &&
         saved_ == other.saved_ && outputs_present_ == other.outputs_present_ &&
         std::equal(context_.entries_.begin(), context_.entries_.end(), entries.begin(),
                    entries.end(), same_entry);
}

bool CustomRecord::holds_only_values() const {
  return arguments_->key().is_complete() &&
         std::all_of(context_.entries_.begin(), context_.entries_.end(),
                     [](const Context::Entry& entry) { return entry.box->key().is_complete(); });
}

void CustomRecord::map_sizes(SizeMap map) {
  arguments_ = arguments_->with_sizes(map);
  for (Context::Entry& entry : context_.entries_) entry.box = entry.box->with_sizes(map);
  for (TensorType& type : input_types_) internal::map_sizes(map, type);
  for (TensorType& type : output_types_) internal::map_sizes(map, type);
}

}  // namespace internal

void Context::add(std::shared_ptr<const internal::Box> box, internal::Tensors leaves) {
  entries_.push_back({std::move(box), tensors_.size(), leaves.size()});
  tensors_.insert(tensors_.end(), leaves.begin(), leaves.end());
}

const Context::Entry& Context::find(size_t position, const std::type_info& type) const {
  if (position >= entries_.size()) {
    internal::fail<IndexError>("saved: there is no position ", position, ", since forward saved ",
                               entries_.size(), " values");
  }
  const Entry& entry = entries_[position];
  if (entry.box->type() != type) {
    internal::fail("saved: position ", position, " holds a ", internal::name_of(entry.box->type()),
                   ", not a ", internal::name_of(type));
  }
  return entry;
}

}  // namespace lamina
