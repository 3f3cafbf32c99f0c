#include "lamina/transforms/script/trace.h"

#include "lamina/core/dense.h"
#include "lamina/graph/compare.h"
#include "lamina/graph/interpret.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/transforms/calling/skeleton.h"
#include "lamina/transforms/levels/proxy_level.h"
#include "lamina/transforms/script/draws.h"

namespace lamina::internal {

void rewind(const Draws& draws) {
  for (auto draw = draws.rbegin(); draw != draws.rend(); ++draw) {
    rewind(*draw->first.raw_attributes().as<KeyAttributes>().generator, draw->second);
  }
}

struct Program::Aliasing {
  const char* transform;
  size_t result_count;
  std::vector<ResultView> views;
  std::vector<size_t> written;
  std::optional<std::vector<int64_t>> overlap;
};

Program::Program(const TraceRequest& request, Tensors inputs, absl::Span<SymInt* const> integers,
                 Body body)
    : signature(inputs, {}) {
  Level* const caller = level_stack.top;
  for (const SymInt* integer : integers) signature.integers.push_back(*integer);
  // Inside another symbolic trace, the outer trace's symbols are used.
  std::shared_ptr<ShapeEnv> symbols;
  std::optional<SymbolScope> scope;
  if (request.dynamism != nullptr && live_symbols() == nullptr) {
    scope.emplace(symbols = std::make_shared<ShapeEnv>());
    signature.make_symbolic(*request.dynamism, *symbols);
    signature.guard_ranges(*request.dynamism);
    for (size_t i = 0; i < integers.size(); ++i) *integers[i] = signature.integers[i];
  }
  const bool real = request.real && !ops_are_withheld();
  const Suspend fresh(nullptr);
  ProxyLevel level(request.transform, caller, {.real = real, .symbols = symbols.get()});
  TensorList proxies;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [type, strides, read] = signature.inputs[i];
    proxies.push_back(
        level.add_input(inputs[i], type, strides ? *strides : contiguous_strides(type.shape)));
  }
  TensorList probes;
  for (const Tensor& proxy : proxies) probes.push_back(probed(proxy));
  const Outputs outputs = body(probes);
  for (size_t i = 0; i < inputs.size(); ++i) signature.inputs[i].read = proxies[i].impl().used;
  Effects effects = level.effects(read_slots(outputs.slots));
  keep_only_types(outputs.slots);
  graph = level.finish(effects);

  const TensorList sources = level.sources();
  captured.assign(sources.begin() + inputs.size(), sources.end());
  Aliasing aliasing = {request.transform, outputs.slots.size(), std::move(effects.views),
                       std::move(effects.written)};
  if (effects.depends_on_overlap) {
    const Suspend outside(caller);
    aliasing.overlap = overlap_pattern(sources);
    // A write to one input may have changed an overlapping one that the function never read.
    for (Signature::Input& input : signature.inputs) input.read |= !aliasing.overlap->empty();
  }
  aliasing_ = std::make_shared<const Aliasing>(std::move(aliasing));
}

Program::Program(const char* transform, Signature signature, Graph graph, size_t result_count,
                 Effects effects)
    : signature(std::move(signature)),
      graph(std::move(graph)),
      aliasing_(std::make_shared<const Aliasing>(Aliasing{
          transform, result_count, std::move(effects.views), std::move(effects.written)})) {}

bool Program::is_same(const Program& other) const {
  const auto read_alike = [](const Signature::Input& a, const Signature::Input& b) {
    return a.read == b.read;
  };
  return result_count() == other.result_count() &&
         same_attribute(aliasing_->views, other.aliasing_->views) &&
         identical(signature.integers, other.signature.integers) &&
         same_graph(graph, other.graph) &&
         std::equal(signature.inputs.begin(), signature.inputs.end(),
                    other.signature.inputs.begin(), read_alike);
}

bool Program::accepts(Tensors sources, const Shape& integers, bool strict, SymbolValues& sizes,
                      std::string* why) const {
  if (graph.symbols() != nullptr || sizes.symbols() != nullptr)
    sizes = SymbolValues(graph.symbols());
  if (!signature.match(sources, integers, strict, sizes, why)) return false;
  if (!aliasing_->overlap || *aliasing_->overlap == overlap_pattern(sources)) return true;
  if (why != nullptr)
    *why = "a tensor is written, and the inputs overlap otherwise than when traced";
  return false;
}

size_t Program::result_count() const { return aliasing_->result_count; }

bool Program::only_computes() const {
  return aliasing_->written.empty() && aliasing_->views.empty() &&
         graph.outputs().size() == result_count();
}

TensorList Program::run(Tensors sources, SymbolValues& sizes,
                        absl::FunctionRef<TensorList()> compute) const {
  TensorList computed = [&] {
    try {
      return compute();
    } catch (const SizeCheckError& error) {
      rewind(error.draws);
      throw;
    }
  }();
  if (only_computes()) {
    for (Tensor& result : computed) {
      const Dense* dense = as_dense(result);
      if (dense == nullptr || !dense->is_sole_owner()) result = independent(result);
    }
  } else {
    computed = finish(sources, sizes, std::move(computed));
  }
  return computed;
}

TensorList Program::finish(Tensors sources, SymbolValues& sizes, TensorList computed) const {
  const size_t output_count = graph.outputs().size();
  TensorList final_values(computed.begin() + output_count, computed.end());
  computed.resize(output_count);
  // After an edit, an output need no longer be the view that it was.
  absl::Span<const ResultView> views = aliasing_->views;
  if (was_edited(graph)) views = {};
  std::vector<ResultView> sized;
  if (graph.symbols() != nullptr) {
    sized.assign(views.begin(), views.end());
    for (ResultView& view : sized) {
      map_fields([&](SymInt size) { return sizes(size); }, view.base_strides, view.shape,
                 view.layout.strides, view.layout.offset);
    }
    views = sized;
  }
  TensorList results = commit(aliasing_->transform, sources, std::move(computed), views,
                              aliasing_->written, std::move(final_values));
  results.resize(aliasing_->result_count);
  return results;
}

}  // namespace lamina::internal
