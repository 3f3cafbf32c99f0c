#include "lamina/io/onnx/idioms.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <unordered_map>

#include "lamina/io/onnx/op.h"
#include "lamina/io/onnx/stored_tensors.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/activations.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/ops/nn/normalization.h"
#include "lamina/ops/reductions.h"

namespace lamina::internal::onnx {
namespace {

// ---- What the new nodes run.

Values as_spelt(const Call& c) { return c.frame.run(c.graph("spelt"), {}); }

// A narrow dtype is left as it was spelt, since each of its ops rounds.
bool is_wide_float(const Tensor& x) { return x.is_floating_point() && !is_narrow(x.dtype()); }

Values run_gelu(const Call& c) {
  const Tensor x = c[0];
  return is_wide_float(x) ? Values{gelu(x, c.flag("tanh") ? "tanh" : "none")} : as_spelt(c);
}

Values run_norm(const Call& c) {
  const Tensor x = c[0];
  std::set<int64_t> dims;
  for (const int64_t axis : c.integers("axes")) dims.insert(dim_of(axis, x.dim()));
  if (!is_wide_float(x) || *dims.begin() != x.dim() - std::ssize(dims)) return as_spelt(c);
  const Shape shape = subshape(x.shape(), *dims.begin(), x.dim());
  const double eps = c.number("epsilon", 0);
  return {c.flag("centred") ? layer_norm(x, shape, {}, {}, eps) : rms_norm(x, shape, {}, eps)};
}

// The inputs are the query, the transposed key, the value, a bool mask, a scale, and any number of
// terms that are added to the scores.
constexpr size_t kFirstTerm = 5;

// The mask and the terms as one mask, which is undefined if there are none.
Tensor whole_mask(const Call& c) {
  Tensor sum;
  for (size_t i = kFirstTerm; i < c.inputs.size(); ++i) sum = sum.defined() ? sum + c[i] : c[i];
  if (!c.has(3)) return sum;
  const Tensor sees = c.flag("hides") ? logical_not(c[3]) : c[3];
  return sum.defined() ? where(sees, sum, -INFINITY) : sees;
}

Values run_attention(const Call& c) {
  Tensor query = c[0];
  const Tensor keys = c[1];
  const Tensor value = c[2];
  if (!is_wide_float(query) || std::min({query.dim(), keys.dim(), value.dim()}) < 2 ||
      c.dtype("to", query.dtype()) != query.dtype()) {
    return as_spelt(c);
  }
  Shape scores = subshape(query.shape(), 0, -2);
  if (!broadcast_into(scores, subshape(keys.shape(), 0, -2))) return as_spelt(c);
  scores = joined(scores, {query.size(-2), keys.size(-1)});
  const Tensor mask = whole_mask(c);
  if (dim_of(c.integer("axis"), rank(scores)) != rank(scores) - 1 ||
      (mask.defined() && (mask.dim() == 0 || !broadcasts_to(mask.shape(), scores))) ||
      (c.has(4) && !identical(c.value(4).type().shape, {}) &&
       !identical(c.value(4).type().shape, {1}))) {
    return as_spelt(c);
  }
  double scale = 1;
  if (const Scalar* number = c.has(4) ? c.value(4).number() : nullptr; number != nullptr) {
    scale = c.flag("divides") ? 1 / number->to<double>() : number->to<double>();
  } else if (c.has(4)) {
    query = c.flag("divides") ? query / c[4] : query * c[4];
  }
  const Tensor y =
      scaled_dot_product_attention(query, keys.mT(), value, {.attn_mask = mask, .scale = scale});
  if (!mask.defined() || c.flag("guarded")) return {y};
  // A bare Softmax gives NaN for a query that sees no key, unless there are none.
  const Tensor sees = mask.dtype() == DType::kBool ? mask : mask != -INFINITY;
  return {where(any(sees, -1, true) | (Value::of(keys.size(-1)).tensor() == 0), y, NAN)};
}

constexpr Op kGelu("GELU", 1, run_gelu);
constexpr Op kNorm("normalization", 1, run_norm);
constexpr Op kLogSigmoid("log-sigmoid", 1, logsigmoid);
constexpr Op kAttention("attention", 1, run_attention);

// ---- Finding them.

Attribute integer_attribute(const char* name, int64_t value) {
  return {.name = name, .integers = {value}};
}

// Exporters round their constants to float32.
bool is_near(std::optional<double> a, double b) {
  return a && std::abs(*a - b) <= 2e-7 * std::abs(b);
}

// A constant times some values, however the multiplications were grouped.
struct Product {
  bool is(double constant, const std::vector<Slot>& values) const {
    return is_near(coefficient, constant) && factors == values;
  }

  double coefficient = 1;
  std::vector<Slot> factors;
};

class Recognizer {
 public:
  Recognizer(Frame& constants, const std::vector<int64_t>& reads, Graph& graph)
      : constants_(constants), reads_(reads), nodes_(graph.nodes) {}

  void run() {
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (nodes_[i].outputs.size() != 1 || nodes_[i].outputs[0] == kAbsent) continue;
      const Slot y = nodes_[i].outputs[0];
      producers_[y] = i;
      replace(i, match_gelu(y)) || replace(i, match_norm(y, true)) ||
          replace(i, match_norm(y, false)) || replace(i, match_log_softmax(y)) ||
          replace(i, match_log_sigmoid(y)) || replace(i, match_attention(y));
    }
    std::erase_if(nodes_, [](const Node& node) { return node.op == nullptr; });
  }

 private:
  // The node that gives `y`, if it is this op with at least so many inputs.
  const Node* made_by(Slot y, std::string_view op, size_t inputs) const {
    const auto found = producers_.find(y);
    if (found == producers_.end()) return nullptr;
    const Node& node = nodes_[found->second];
    return node.op != nullptr && node.op->name == op && node.inputs.size() >= inputs ? &node
                                                                                     : nullptr;
  }

  // The operands of `y`, if it is this commutative op, in both orders.
  std::vector<std::pair<Slot, Slot>> operands(Slot y, std::string_view op) const {
    const Node* node = made_by(y, op, 2);
    if (node == nullptr) return {};
    return {{node->inputs[0], node->inputs[1]}, {node->inputs[1], node->inputs[0]}};
  }

  std::optional<double> number(Slot x) const {
    const Scalar* known = constants_.values[x].number();
    return known != nullptr ? std::optional(known->to<double>()) : std::nullopt;
  }

  // For reading a node's attributes, and those of its inputs that are constants.
  Call at_rest(const Node& node) const {
    Call call = {constants_, node, {}};
    for (const Slot slot : node.inputs) call.inputs.push_back(constants_.values[slot]);
    return call;
  }

  // A value that several nodes read is a factor, even if it is a product itself.
  void multiply(Product& product, Slot x, int depth) const {
    constexpr int kDeepest = 4;
    const bool opens = depth == 0 || (depth < kDeepest && reads_[x] == 1);
    const Node* times = opens ? made_by(x, "Mul", 2) : nullptr;
    const Node* over = opens ? made_by(x, "Div", 2) : nullptr;
    const Node* power = opens ? made_by(x, "Pow", 2) : nullptr;
    if (const std::optional<double> constant = number(x)) {
      product.coefficient *= *constant;
    } else if (times != nullptr) {
      for (const Slot input : times->inputs) multiply(product, input, depth + 1);
    } else if (over != nullptr && number(over->inputs[1])) {
      product.coefficient /= *number(over->inputs[1]);
      multiply(product, over->inputs[0], depth + 1);
    } else if (power != nullptr &&
               (number(power->inputs[1]) == 2 || number(power->inputs[1]) == 3)) {
      product.factors.insert(product.factors.end(), number(power->inputs[1]) == 2 ? 2 : 3,
                             power->inputs[0]);
    } else {
      product.factors.push_back(x);
    }
  }

  // The factors are in the order in which they were computed.
  Product product_of(Slot y) const {
    Product product;
    multiply(product, y, 0);
    std::sort(product.factors.begin(), product.factors.end());
    return product;
  }

  // The x of y = 1 + x, or kAbsent.
  Slot added_to_one(Slot y) const {
    for (const auto& [one, x] : operands(y, "Add")) {
      if (number(one) == 1) return x;
    }
    return kAbsent;
  }

  // Whether y is √(2/π) (x + 0.044715 x³), with or without x taken out of the bracket.
  bool is_gelu_cubic(Slot y, Slot x) const {
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double kCubic = 0.044715;
    const Product outer = product_of(y);
    if (outer.factors.empty()) return false;
    const Slot bracket = outer.factors.back();
    if (outer.is(kSlope, {x, bracket})) return product_of(added_to_one(bracket)).is(kCubic, {x, x});
    for (const auto& [linear, cubic] : operands(bracket, "Add")) {
      if (linear == x && product_of(cubic).is(kCubic, {x, x, x}))
        return outer.is(kSlope, {bracket});
    }
    return false;
  }

  std::optional<Node> match_gelu(Slot y) const {
    const Product outer = product_of(y);
    if (outer.factors.size() != 2 || outer.coefficient != 0.5) return std::nullopt;
    const Slot x = outer.factors[0];
    const Slot curve = added_to_one(outer.factors[1]);
    const Node* erf = made_by(curve, "Erf", 1);
    const Node* tanh = made_by(curve, "Tanh", 1);
    if (!(erf != nullptr && product_of(erf->inputs[0]).is(std::numbers::sqrt2 / 2, {x})) &&
        !(tanh != nullptr && is_gelu_cubic(tanh->inputs[0], x))) {
      return std::nullopt;
    }
    return Node{
        .op = &kGelu, .inputs = {x}, .attributes = {integer_attribute("tanh", tanh != nullptr)}};
  }

  // The axes of a reduction that keeps its dims, if they are constants. Otherwise there are none.
  Shape kept_axes(const Node& reduction) const {
    const Call call = at_rest(reduction);
    return call.flag("keepdims", true) ? call.list(1, "axes").value_or(Shape()) : Shape();
  }

  // {x, its kept axes} if y is a mean of x.
  std::pair<Slot, Dims> as_mean(Slot y) const {
    const Node* mean = made_by(y, "ReduceMean", 1);
    if (mean == nullptr) return {};
    return {mean->inputs[0], kept_axes(*mean)};
  }

  // {a, b} if y is a / √b.
  std::pair<Slot, Slot> as_quotient_by_root(Slot y) const {
    const auto under_root = [&](Slot root) {
      const Node* node = made_by(root, "Sqrt", 1);
      return node != nullptr ? node->inputs[0] : kAbsent;
    };
    if (const Node* over = made_by(y, "Div", 2))
      return {over->inputs[0], under_root(over->inputs[1])};
    for (const auto& [a, inverse] : operands(y, "Mul")) {
      if (const Node* node = made_by(inverse, "Reciprocal", 1))
        return {a, under_root(node->inputs[0])};
      if (const Node* node = made_by(inverse, "Div", 2);
          node != nullptr && number(node->inputs[0]) == 1) {
        return {a, under_root(node->inputs[1])};
      }
      if (const Node* node = made_by(inverse, "Pow", 2);
          node != nullptr && number(node->inputs[1]) == -0.5) {
        return {a, node->inputs[0]};
      }
    }
    return {};
  }

  // d / √(mean(d²) + eps), where for a `centred` norm, d is x - mean(x).
  std::optional<Node> match_norm(Slot y, bool centred) const {
    const auto [d, radicand] = as_quotient_by_root(y);
    for (const auto& [variance, eps] : operands(radicand, "Add")) {
      const auto [squares, axes] = as_mean(variance);
      if (axes.empty() || !(number(eps) > 0) || !product_of(squares).is(1, {d, d})) continue;
      Slot x = d;
      if (centred) {
        const Node* minus = made_by(d, "Sub", 2);
        if (minus == nullptr || as_mean(minus->inputs[1]) != std::pair(minus->inputs[0], axes))
          continue;
        x = minus->inputs[0];
      }
      return Node{.op = &kNorm,
                  .inputs = {x},
                  .attributes = {{.name = "axes", .integers = {axes.begin(), axes.end()}},
                                 {.name = "epsilon", .numbers = {*number(eps)}},
                                 integer_attribute("centred", centred)}};
    }
    return std::nullopt;
  }

  // x - log(sum(exp(x))), which as it is spelt loses a result that is near 0.
  std::optional<Node> match_log_softmax(Slot y) const {
    const Node* minus = made_by(y, "Sub", 2);
    const Node* log = minus != nullptr ? made_by(minus->inputs[1], "Log", 1) : nullptr;
    const Node* sum = log != nullptr ? made_by(log->inputs[0], "ReduceSum", 1) : nullptr;
    const Node* exp = sum != nullptr ? made_by(sum->inputs[0], "Exp", 1) : nullptr;
    if (exp == nullptr || exp->inputs[0] != minus->inputs[0]) return std::nullopt;
    const Shape axes = kept_axes(*sum);
    if (axes.size() != 1) return std::nullopt;
    return Node{.op = find_op("LogSoftmax"),
                .opset = kNewestOpset,
                .inputs = {exp->inputs[0]},
                .attributes = {integer_attribute("axis", axes[0])}};
  }

  // log(sigmoid(x)), which as it is spelt is infinite far below 0, with a NaN for its derivative.
  std::optional<Node> match_log_sigmoid(Slot y) const {
    const Node* log = made_by(y, "Log", 1);
    const Node* sigmoid = log != nullptr ? made_by(log->inputs[0], "Sigmoid", 1) : nullptr;
    if (sigmoid == nullptr) return std::nullopt;
    return Node{.op = &kLogSigmoid, .inputs = {sigmoid->inputs[0]}};
  }

  // Whether y is a matrix product, perhaps scaled. If so, `attention` gets its operands.
  bool match_scores(Slot y, Node& attention) const {
    std::vector<std::pair<Slot, Slot>> forms = operands(y, "Mul");
    const Node* over = made_by(y, "Div", 2);
    if (over != nullptr) forms.emplace_back(over->inputs[0], over->inputs[1]);
    forms.emplace_back(y, kAbsent);
    for (const auto& [unscaled, scale] : forms) {
      const Node* product = made_by(unscaled, "MatMul", 2);
      if (product == nullptr) continue;
      attention.inputs[0] = product->inputs[0];
      attention.inputs[1] = product->inputs[1];
      attention.inputs[4] = scale;
      attention.attributes.push_back(integer_attribute("divides", over != nullptr));
      return true;
    }
    return false;
  }

  // The same, with terms such as a mask and a bias for the positions added.
  bool match_biased_scores(Slot y, Node& attention, int most_terms = 3) const {
    if (match_scores(y, attention)) return true;
    for (const auto& [scores, term] : operands(y, "Add")) {
      if (most_terms == 0 || !match_biased_scores(scores, attention, most_terms - 1)) continue;
      attention.inputs.push_back(term);
      return true;
    }
    return false;
  }

  // The same, where a mask may then choose between the scores and minus infinity.
  bool match_masked_scores(Slot y, Node& attention) const {
    const Node* choice = made_by(y, "Where", 3);
    if (choice == nullptr) return match_biased_scores(y, attention);
    const bool hides = number(choice->inputs[1]) == -INFINITY;
    attention.inputs[3] = choice->inputs[0];
    attention.attributes.push_back(integer_attribute("hides", hides));
    return (hides || number(choice->inputs[2]) == -INFINITY) &&
           match_biased_scores(choice->inputs[hides ? 2 : 1], attention);
  }

  // What y is a cast to float32 of, or else y. Exporters put such casts around a Softmax.
  Slot before_cast(Slot y, Node& attention) const {
    const Node* cast = made_by(y, "Cast", 1);
    if (cast == nullptr || at_rest(*cast).integer("to") != kFloatType) return y;
    attention.attributes.push_back(integer_attribute("to", kFloatType));
    return cast->inputs[0];
  }

  std::optional<Node> match_attention(Slot y) const {
    const Node* product = made_by(y, "MatMul", 2);
    if (product == nullptr) return std::nullopt;
    Node attention = {.op = &kAttention,
                      .inputs = {kAbsent, kAbsent, product->inputs[1], kAbsent, kAbsent}};
    Slot weights = before_cast(product->inputs[0], attention);
    // PyTorch gives zeros to a query that sees no key, by Where(IsNaN(p), 0, p).
    if (const Node* guard = made_by(weights, "Where", 3)) {
      const Node* test = made_by(guard->inputs[0], "IsNaN", 1);
      weights = guard->inputs[2];
      if (test == nullptr || test->inputs[0] != weights || number(guard->inputs[1]) != 0)
        return std::nullopt;
      attention.attributes.push_back(integer_attribute("guarded", 1));
    }
    const Node* softmax = made_by(before_cast(weights, attention), "Softmax", 1);
    if (softmax == nullptr ||
        !match_masked_scores(before_cast(softmax->inputs[0], attention), attention)) {
      return std::nullopt;
    }
    attention.attributes.push_back(
        integer_attribute("axis", at_rest(*softmax).integer("axis", softmax->opset < 13 ? 1 : -1)));
    return attention;
  }

  // Puts `found` in the place of the nodes between its inputs and node `last`.
  bool replace(size_t last, std::optional<Node> found) {
    if (!found) return false;
    std::set<size_t> group = {last};
    std::map<Slot, int64_t> inner_reads;
    // Each node comes after those that it reads, so this visits all that it adds.
    for (auto member = group.rbegin(); member != group.rend(); ++member) {
      for (const Slot input : nodes_[*member].inputs) {
        if (!producers_.contains(input) ||
            std::count(found->inputs.begin(), found->inputs.end(), input) > 0)
          continue;
        ++inner_reads[input];
        group.insert(producers_.at(input));
      }
    }
    for (const auto& [slot, count] : inner_reads) {
      if (count != reads_[slot]) return false;
    }
    found->name = nodes_[last].name;
    found->outputs = nodes_[last].outputs;
    const auto spelt = std::make_shared<Graph>(Graph{.outputs = found->outputs});
    for (const size_t member : group) spelt->nodes.push_back(std::exchange(nodes_[member], {}));
    found->attributes.push_back({.name = "spelt", .graph = spelt});
    nodes_[last] = std::move(*found);
    return true;
  }

  Frame& constants_;
  const std::vector<int64_t>& reads_;
  std::vector<Node>& nodes_;
  std::unordered_map<Slot, size_t> producers_;
};

void recognize_in(Graph& graph, Frame& constants, const std::vector<int64_t>& reads) {
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) recognize_in(*attribute.graph, constants, reads);
    }
  }
  Recognizer(constants, reads, graph).run();
}

}  // namespace

void recognize_idioms(Program& program) {
  std::vector<int64_t> reads(program.constants.size());
  for (const Node& node : program.graph.nodes)
    for_each_read(node, [&](Slot slot) { ++reads[slot]; });
  for (const Slot slot : program.graph.outputs) ++reads[slot];
  Frame constants(program);
  recognize_in(program.graph, constants, reads);
}

}  // namespace lamina::internal::onnx
