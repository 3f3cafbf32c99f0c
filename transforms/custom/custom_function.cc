// A custom function as an opaque op. Its operands are its inputs, and if `forward` was traced, what
// that captured. Each vmap that it has passed adds a layer, through which its rules are mapped.
#include "lamina/transforms/custom/custom_function.h"

#include "lamina/graph/compare.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/custom/custom_record.h"
#include "lamina/transforms/levels/batched_level.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {
namespace {

// How many vmaps the running rule is below.
size_t suspended_vmaps() {
  const LevelId top = level_stack.top == nullptr ? 0 : level_stack.top->id();
  size_t count = 0;
  for (const Scope* scope = innermost_scope; scope != nullptr && scope->id() > top;
       scope = scope->enclosing()) {
    if (dynamic_cast<const BatchedLevel*>(scope) != nullptr) ++count;
  }
  return count;
}

class Custom final : public Opaque {
 public:
  // With no `code`, the op is run only by the call that made it, and that run fills `record`.
  Custom(std::shared_ptr<CustomRecord> record, SubgraphPtr code)
      : Opaque(kCustomFunction), record_(std::move(record)), code_(std::move(code)) {}

  void list(AttributeList& out) const override {
    out.add("name", record_->name().c_str());
    if (!layers_.empty()) out.add("batch_dims", layers_.size());
    if (code_ != nullptr) out.add("forward", text(code_->graph()).c_str());
  }

  std::shared_ptr<const Opaque> with_sizes(SizeMap map) const override {
    auto copy = std::make_shared<Custom>(*this);
    copy->record_ = std::make_shared<CustomRecord>(*record_);
    copy->record_->map_sizes(map);
    if (code_ != nullptr) copy->code_ = code_->with_sizes(map);
    for (Layer& layer : copy->layers_) layer.batch.size = map(layer.batch.size);
    return copy;
  }

  bool is_same(const Opaque& opaque) const override {
    const auto& other = static_cast<const Custom&>(opaque);
    return code_ != nullptr && other.code_ != nullptr && same_attribute(layers_, other.layers_) &&
           record_->is_same(*other.record_) && same_graph(code_->graph(), other.code_->graph());
  }
  bool has_fixed_rules() const override { return record_->holds_only_values(); }

  const Graph* inlined() const override { return layers_.empty() ? &code_->graph() : nullptr; }
  Graphs graphs() const override { return code_ != nullptr ? Graphs{&code_->graph()} : Graphs(); }

  void validate(Tensors operands) const override {
    TypeList types = types_of(operands);
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      for (size_t i = 0; i < types.size(); ++i) {
        if (!layer->batched[i]) continue;
        expect(!types[i].shape.empty() && types[i].shape[0] == layer->batch.size,
               "an operand lacks the batch");
        types[i].shape = without_dim(types[i].shape, 0);
      }
    }
    code_->check_sources(types);
  }
  TypeList infer(Tensors /*operands*/) const override {
    TypeList types = code_->result_types();
    for (TensorType& type : types) type.shape = joined(batch_shape(), type.shape);
    return types;
  }

  TensorList run(Tensors operands) const override {
    const bool may_draw = suspended_vmaps() <= layers_.size();
    if (!layers_.empty() && record_->has_batch_rule() &&
        operands.size() == record_->input_count()) {
      return run_batch_rule(operands, may_draw);
    }
    if (code_ != nullptr) return run_code(operands);
    return mapped([&](Tensors inputs) { return record_->forward(inputs, false, may_draw); },
                  operands, operand_places(operands.size()));
  }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    auto layered = std::make_shared<Custom>(*this);
    layered->layers_.push_back({batched, batch});
    return {(*layered)(operands)};
  }

  Flags reached(const Flags& /*moving*/, Tensors outputs) const override {
    Flags flags;
    for (size_t i = 0; i < outputs.size(); ++i)
      flags.push_back(!hides(i) && has_derivative(outputs[i].dtype()));
    return flags;
  }

  bool hides(size_t output) const override { return output >= record_->output_count(); }

  // Keeps the saved tensors, and every operand too if a capture has a tangent.
  TensorList keep(Tensors operands, Tensors outputs, const Flags& moving) const override {
    const size_t inputs = record_->input_count();
    TensorList kept;
    for (const size_t i : record_->saved())
      kept.push_back(i < inputs ? operands[i] : outputs[i - inputs]);
    return count_set(moving_captures(moving)) > 0 ? list_of(kept, operands) : kept;
  }

  // The user's rules cover only the inputs. For a capture, `forward` itself is differentiated.
  TensorList jvp(const Point& at, Tensors tangents) const override {
    const size_t inputs = record_->input_count();
    TensorList results(at.outputs.size());
    if (const Flags captures = moving_captures(at.moving); count_set(captures) > 0) {
      results =
          jvp_lists([&](Tensors all) { return run_code(all); }, at.kept.last(at.operands.size()),
                    list_of(TensorList(inputs), tangents.subspan(inputs)))
              .tangents;
    }
    if (count_set(defined_flags(tangents.first(inputs))) == 0) return results;
    const TensorList own = apply_rule(&CustomRecord::jvp, at,
                                      picked_or_zeros(tangents, at.operands, Flags(inputs, true)),
                                      operand_places(inputs));
    for (size_t i = 0; i < own.size(); ++i) results[i] = add_tangents(results[i], own[i]);
    return results;
  }

  TensorList vjp(const Point& at, Tensors cotangents) const override {
    const size_t inputs = record_->input_count();
    const size_t outputs = record_->output_count();
    TensorList results(at.operands.size());
    if (const Flags captures = moving_captures(at.moving); count_set(captures) > 0) {
      results = vjp_lists([&](Tensors all) { return run_code(all); },
                          at.kept.last(at.operands.size()), captures, cotangents);
    }
    if (count_set(absl::MakeConstSpan(at.moving).first(inputs)) == 0) return results;
    const TensorList own =
        apply_rule(&CustomRecord::backward, at,
                   picked_or_zeros(cotangents, at.outputs, Flags(outputs, true)), Places(outputs));
    for (size_t i = 0; i < inputs; ++i) {
      // An input that a layer's examples share gets the sum of their cotangents.
      Dims dims;
      for (size_t d = 0; d < layers_.size(); ++d) {
        if (!layers_[layers_.size() - 1 - d].batched[i]) dims.push_back(static_cast<int64_t>(d));
      }
      if (!at.moving[i]) continue;
      results[i] = dims.empty() ? own[i] : dispatch(kSum, {own[i]}, ReduceAttributes{dims, false});
    }
    return results;
  }

 private:
  // One enclosing vmap. The last of `layers_` is the outermost, and its batch dim comes first.
  struct Layer {
    Flags batched;
    Batch batch;
    static void fields(auto& field, auto&... layer) {
      field("batched", layer.batched...);
      field("size", layer.batch.size...);
      field("randomness", layer.batch.randomness...);
    }
  };
  // For each value, the operand that it is batched like. std::nullopt means batched in every layer,
  // as outputs are.
  using Places = std::vector<std::optional<size_t>>;

  static Places operand_places(size_t count) {
    Places places(count);
    for (size_t i = 0; i < count; ++i) places[i] = i;
    return places;
  }

  Flags moving_captures(Flags moving) const {
    std::fill_n(moving.begin(), record_->input_count(), false);
    return moving;
  }

  Shape batch_shape() const {
    Shape shape;
    for (const Layer& layer : layers_) shape = with_dim(std::move(shape), 0, layer.batch.size);
    return shape;
  }

  // `f`, mapped through all but the `outer` outermost layers.
  TensorList mapped(ListFunction f, Tensors values, const Places& places, size_t outer = 0) const {
    if (outer == layers_.size()) return f(values);
    const Layer& layer = layers_[layers_.size() - 1 - outer];
    Flags batched;
    for (const auto& place : places) batched.push_back(!place || layer.batched[*place]);
    return vmap_lists([&](Tensors examples) { return mapped(f, examples, places, outer + 1); },
                      values, batched, layer.batch);
  }

  TensorList run_code(Tensors operands) const {
    return mapped(*code_, operands, operand_places(operands.size()));
  }

  TensorList apply_rule(TensorList (CustomRecord::*rule)(Tensors, Tensors) const, const Point& at,
                        Tensors given, const Places& given_places) const {
    Places places;
    for (const size_t i : record_->saved()) {
      places.push_back(i < record_->input_count() ? std::optional(i) : std::nullopt);
    }
    const size_t saved = places.size();
    const auto call = [&](Tensors all) {
      return (*record_.*rule)(all.first(saved), all.subspan(saved));
    };
    return mapped(call, list_of(at.kept.first(saved), given), joined_lists(places, given_places));
  }

  // The user's rule sees the layers as one batch, which every input has.
  TensorList run_batch_rule(Tensors operands, bool may_draw) const {
    const Shape batch = batch_shape();
    TensorList inputs = mapped([](Tensors examples) { return list_of(examples); }, operands,
                               operand_places(operands.size()));
    for (Tensor& x : inputs) {
      x = reshaped(x, joined({product(batch)}, subshape(x.shape(), rank(batch), x.dim())));
    }
    // The record of a traced op is shared between threads, so the rule runs on a copy.
    std::optional<CustomRecord> scratch;
    CustomRecord& record = code_ != nullptr ? scratch.emplace(*record_) : *record_;
    TensorList outputs = record.forward(inputs, /*batched=*/true, may_draw);
    for (Tensor& y : outputs) y = reshaped(y, joined(batch, without_dim(y.shape(), 0)));
    if (code_ != nullptr &&
        (record.saved() != record_->saved() || types_of(outputs) != infer(operands))) {
      fail(record.name(), "::batch must give and save what forward does, with the batch in front");
    }
    return outputs;
  }

  std::shared_ptr<CustomRecord> record_;
  SubgraphPtr code_;
  std::vector<Layer> layers_;
};

}  // namespace

std::pair<std::shared_ptr<const Box>, TensorList> apply_custom(const CustomRules& rules,
                                                               std::shared_ptr<const Box> arguments,
                                                               Tensors handles) {
  const Flags present = defined_flags(handles);
  const TensorList inputs = picked(handles, present);
  const auto record = std::make_shared<CustomRecord>(rules, std::move(arguments), present);
  TensorList outputs;
  if (ops_are_withheld()) {
    const Closure closure("a custom function", inputs, [&](Tensors examples) {
      return record->forward(examples, /*batched=*/false, /*may_draw=*/true);
    });
    outputs = (*std::make_shared<Custom>(record, closure.code))(list_of(inputs, closure.captured));
    // What `forward` writes has no derivative, as when it is not traced.
    for (size_t i = outputs.size() - closure.written.size(); i < outputs.size(); ++i) {
      outputs[i] = dispatch(kDetach, {outputs[i]});
    }
    outputs = closure.write_back("a custom function", std::move(outputs));
  } else {
    outputs = (*std::make_shared<Custom>(record, nullptr))(inputs);
  }
  outputs.resize(record->output_count());
  return {record->result(), std::move(outputs)};
}

}  // namespace lamina::internal
