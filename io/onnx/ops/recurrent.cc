// Recurrent layers. Each is one `scan` for each direction, so a graph serves any length.
#include <cmath>

#include "lamina/io/files/errors.h"
#include "lamina/io/onnx/op.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

Op::Unary activation_named(const std::string& name) {
  for (const char* known : {"Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"}) {
    if (name == known) return std::get<Op::Unary>(find_op(name)->function);
  }
  refuse(text("the activation ", stored::shown(name), " in a recurrent layer"));
}

// One direction of a layer.
struct Cell {
  Tensor gate(size_t activation, X x) const {
    return activations[activation](clip ? clamp(x, -*clip, *clip) : x);
  }
  Tensor recurrent(X hidden) const { return linear(hidden, weight, bias); }

  const Call& call;
  // Those of the hidden state. The bias and the peepholes may be undefined.
  Tensor weight;
  Tensor bias;
  Tensor peepholes;
  std::vector<Op::Unary> activations;
  std::optional<double> clip;
};

// `input` is the input's share of the gates. The first tensor of the state is the hidden one.
using Step = TensorList (*)(const Cell& cell, X input, Tensors state);

TensorList rnn_step(const Cell& cell, X input, Tensors state) {
  return {cell.gate(0, input + cell.recurrent(state[0]))};
}

TensorList gru_step(const Cell& cell, X input, Tensors state) {
  const Tensor& hidden = state[0];
  const SymInt size = hidden.size(1);
  // Gates `first` to `first + count` of the update, the reset and the candidate.
  const auto recurrent = [&](X h, int first, int count) {
    const auto rows = [&](X all) {
      return all.defined() ? all.narrow(0, first * size, count * size) : all;
    };
    return linear(h, rows(cell.weight), rows(cell.bias));
  };
  const Tensor gates = cell.gate(0, input.narrow(1, 0, 2 * size) + recurrent(hidden, 0, 2));
  const Tensor update = gates.narrow(1, 0, size);
  const Tensor reset = gates.narrow(1, size, size);
  const Tensor carried = cell.call.flag("linear_before_reset") ? reset * recurrent(hidden, 2, 1)
                                                               : recurrent(reset * hidden, 2, 1);
  return {(1 - update) * cell.gate(1, input.narrow(1, 2 * size, size) + carried) + update * hidden};
}

TensorList lstm_step(const Cell& cell, X input, Tensors state) {
  const SymInt size = state[0].size(1);
  const Tensor sums = input + cell.recurrent(state[0]);
  // The gates are in the order input, output, forget, candidate.
  const auto gate = [&](int i, X memory) {
    const Tensor sum = sums.narrow(1, i * size, size);
    return cell.gate(0, cell.peepholes.defined()
                            ? sum + cell.peepholes.narrow(0, i * size, size) * memory
                            : sum);
  };
  const Tensor admitted = gate(0, state[1]);
  const Tensor kept = cell.call.flag("input_forget") ? 1 - admitted : gate(2, state[1]);
  const Tensor memory = kept * state[1] + admitted * cell.gate(1, sums.narrow(1, 3 * size, size));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

// The last state, and then the hidden state of every step. A sequence that has ended, or in
// reverse has not begun, keeps its state and gives zeros.
TensorList run_direction(const Cell& cell, Step step, X inputs, Tensors initial, bool reverse) {
  TensorList entries = {inputs};
  if (cell.call.has(4))
    entries.push_back(along_dim(arange(inputs.size(0)), 0, 3) < along_dim(cell.call[4], 1, 3));
  const size_t count = initial.size();
  const auto body = [&](Tensors all) {
    TensorList next = step(cell, all[count], all.first(count));
    const Tensor hidden = next[0];
    for (size_t i = 0; entries.size() > 1 && i < count; ++i)
      next[i] = where(all.back(), next[i], all[i]);
    next.push_back(entries.size() > 1 ? where(all.back(), hidden, 0) : hidden);
    return next;
  };
  return scan_lists(body, initial, entries, {.reverse = reverse});
}

Values recurrent_layer(C c, Step step, size_t state_count, const std::vector<std::string>& usual) {
  const bool batch_first = c.flag("layout");
  const auto time_first = [&](X x) { return batch_first ? x.transpose(0, 1) : x; };
  const Tensor x = time_first(c.ranked(0, 3, 3));
  const Tensor weights = c.ranked(2, 3, 3);
  const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = direction == "bidirectional" ? 2 : 1;
  const Attribute* named = c.find("activations");
  if (named != nullptr && named->words.size() < directions * usual.size()) {
    fail("needs ", directions * usual.size(), " activations, and got ", named->words.size());
  }
  std::vector<std::vector<Tensor>> results(state_count + 1);
  for (size_t d = 0; d < directions; ++d) {
    const auto bias = [&](int half) {
      return c.has(3) ? c[3][d].reshape({2, weights.size(1)})[half] : Tensor();
    };
    Cell cell = {c, weights[d], bias(1), c.has(7) ? c[7][d] : Tensor(), {}, {}};
    if (c.find("clip") != nullptr) cell.clip = c.number("clip", 0);
    for (size_t i = 0; i < usual.size(); ++i)
      cell.activations.push_back(
          activation_named(named != nullptr ? named->words[d * usual.size() + i] : usual[i]));
    TensorList initial;
    for (size_t i = 5; i < 5 + state_count; ++i)
      initial.push_back(c.has(i) ? time_first(c.ranked(i, 3, 3))[d]
                                 : zeros({x.size(1), weights.size(2)}, x.options()));
    const TensorList all = run_direction(cell, step, linear(x, c[1][d], bias(0)), initial,
                                         d == 1 || direction == "reverse");
    for (size_t i = 0; i <= state_count; ++i) results[i].push_back(all[i]);
  }
  const Tensor y = stack(results.back(), 1);
  Values outputs = {batch_first ? y.movedim(2, 0) : y};
  for (size_t i = 0; i < state_count; ++i) outputs.emplace_back(time_first(stack(results[i])));
  return outputs;
}

// Input `i` as [time, batch, heads, width], where each of its `given` heads serves adjacent ones.
Tensor sequence_of_heads(C c, size_t i, SymInt given, SymInt heads) {
  const Tensor x = wide(c.ranked(i, 3, 3)).transpose(0, 1);
  const Tensor split = x.unflatten(2, {given, x.size(2) / given});
  return given == heads ? split : repeat_interleave(split, heads / given, 2);
}

Values linear_attention(C c) {
  const std::string_view rule =
      c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const SymInt query_heads = c.integer("q_num_heads");
  const SymInt key_heads = c.integer("kv_num_heads");
  const SymInt heads = c.flag("v_num_heads") ? SymInt(c.integer("v_num_heads")) : key_heads;
  const Tensor queries = sequence_of_heads(c, 0, query_heads, sym_max(query_heads, heads));
  const Tensor values = sequence_of_heads(c, 2, heads, heads);
  const SymInt width = queries.size(3);
  TensorList entries = {queries.unflatten(2, {heads, queries.size(2) / heads}),
                        sequence_of_heads(c, 1, key_heads, heads).unsqueeze(-1),
                        values.unsqueeze(-2)};
  if (rule.starts_with("gated"))
    entries.push_back(exp(sequence_of_heads(c, 4, heads, heads)).unsqueeze(-1));
  if (rule.ends_with("delta"))
    entries.push_back(wide(c.ranked(5, 3, 3)).transpose(0, 1).unsqueeze(-1).unsqueeze(-1));
  const auto step = [&](Tensors all) {
    const Tensor& key = all[2];
    const Tensor decayed = rule.starts_with("gated") ? all[0] * all[4] : all[0];
    const Tensor update =
        rule.ends_with("delta") ? all.back() * (all[3] - matmul(key.mT(), decayed)) : all[3];
    const Tensor state = decayed + key * update;
    TensorList results = {state, matmul(all[1], state)};
    if (c.wants(2)) results.push_back(state);
    return results;
  };
  const Tensor initial =
      c.has(3) ? c[3].to(values.dtype())
               : zeros({values.size(1), heads, width, values.size(3)}, values.options());
  const TensorList all = scan_lists(step, {initial}, entries, {});
  const double scale =
      c.number("scale", 0) != 0 ? c.number("scale", 0) : 1 / std::sqrt(static_cast<double>(width));
  const DType state_dtype = c[c.has(3) ? 3 : 0].dtype();
  return {(all[1] * scale).transpose(0, 1).flatten(2).to(c[0].dtype()), all[0].to(state_dtype),
          c.wants(2) ? all[2].transpose(0, 1).to(state_dtype) : Tensor()};
}

}  // namespace

std::vector<Op> recurrent_ops() {
  return {
      {"RNN", 7, [](C c) { return recurrent_layer(c, rnn_step, 1, {"Tanh"}); }},
      {"GRU", 7,
       [](C c) {
         return recurrent_layer(c, gru_step, 1, {"Sigmoid", "Tanh"});
       }},
      {"LSTM", 7,
       [](C c) {
         return recurrent_layer(c, lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"});
       }},
      {"LinearAttention", 27, linear_attention},
  };
}

}  // namespace lamina::internal::onnx
