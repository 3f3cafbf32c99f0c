#include "lamina/ops/linalg/einsum.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "lamina/core/types/symbols.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace {

using internal::fail;
using internal::joined;
using internal::product;
using internal::reshaped;
using internal::text;

// ---- Contracting tensors whose dims have labels.

// A letter's label is its character code. Dims under "..." are ..., -2, -1, to align at the right.
using Labels = Dims;

bool has(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// The labels of `a` that are in `b`, and those that are not.
Labels among(const Labels& a, const Labels& b) {
  Labels kept;
  std::copy_if(a.begin(), a.end(), std::back_inserter(kept), [&](int64_t x) { return has(b, x); });
  return kept;
}
Labels except(const Labels& a, const Labels& b) {
  Labels kept;
  std::copy_if(a.begin(), a.end(), std::back_inserter(kept), [&](int64_t x) { return !has(b, x); });
  return kept;
}

// A tensor with one label for each dim.
struct Term {
  Tensor value;
  Labels labels;

  Dims dims_of(const Labels& some) const {
    Dims dims;
    for (const int64_t label : some) {
      dims.push_back(std::find(labels.begin(), labels.end(), label) - labels.begin());
    }
    return dims;
  }
  Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const int64_t dim : dims_of(some)) sizes.push_back(value.size(dim));
    return sizes;
  }
  Tensor arranged(const Labels& order) const {
    return order == labels ? value : permute(value, dims_of(order));
  }
};

Term summed_down_to(const Term& term, const Labels& needed) {
  const Labels summed = except(term.labels, needed);
  if (summed.empty()) return term;
  return {sum(term.value, term.dims_of(summed), /*keepdim=*/false, term.value.dtype()),
          among(term.labels, needed)};
}

// The product of two terms, summed over every label but the `needed` ones.
Term contract(const Term& first, const Term& second, const Labels& needed) {
  const Term a = summed_down_to(first, needed + second.labels);
  const Term b = summed_down_to(second, needed + first.labels);
  const Labels shared = among(a.labels, b.labels);
  const Labels batch = among(shared, needed);
  const Labels inner = except(shared, needed);
  const Labels rows = except(a.labels, shared);
  const Labels columns = except(b.labels, shared);

  const Shape batch_sizes = a.sizes_of(batch);
  const SymInt depth = product(a.sizes_of(inner));
  const Tensor left = reshaped(a.arranged(batch + rows + inner),
                               joined(batch_sizes, {product(a.sizes_of(rows)), depth}));
  const Tensor right = reshaped(b.arranged(batch + inner + columns),
                                joined(batch_sizes, {depth, product(b.sizes_of(columns))}));
  const Shape sizes = joined(batch_sizes, joined(a.sizes_of(rows), b.sizes_of(columns)));
  return {reshaped(inner.empty() ? left * right : matmul(left, right), sizes),
          batch + rows + columns};
}

// The labels that `output` or any term but these two has.
Labels needed_after(const std::vector<Term>& terms, size_t i, size_t j, const Labels& output) {
  Labels needed = output;
  for (size_t k = 0; k < terms.size(); ++k) {
    if (k != i && k != j) needed = needed + terms[k].labels;
  }
  return needed;
}

// The two terms whose contraction takes the fewest products and frees the most elements. Taking
// "ij,kl,jk" from the left would build a tensor of four dims, and "ij,jk,k" would take cubic time.
std::pair<size_t, size_t> cheapest_pair(const std::vector<Term>& terms, const Labels& output) {
  std::pair<size_t, size_t> best = {0, 1};
  if (terms.size() == 2) return best;
  // Any order is correct, so it is chosen by the traced sizes.
  const auto count = [](const Term& term, const Labels& labels) {
    return internal::hinted_count(term.sizes_of(labels));
  };
  double least = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < terms.size(); ++i) {
    for (size_t j = i + 1; j < terms.size(); ++j) {
      const Term& a = terms[i];
      const Term& b = terms[j];
      const Labels needed = needed_after(terms, i, j, output);
      const double growth =
          count(a, among(a.labels, needed)) * count(b, except(among(b.labels, needed), a.labels)) -
          count(a, a.labels) - count(b, b.labels);
      const double cost = count(a, a.labels) * count(b, except(b.labels, a.labels)) + growth;
      if (cost < least) {
        least = cost;
        best = {i, j};
      }
    }
  }
  return best;
}

// Sums the product of `terms` down to `output`, in `dtype`. A label has one size in all of them,
// apart from sizes of 1, and no term repeats one.
Tensor contract_all(const std::vector<Term>& operands, const Labels& output, DType dtype) {
  const DType working = dtype == DType::kBool ? DType::kInt64 : internal::compute_dtype(dtype);
  std::vector<Term> terms;
  for (const Term& term : operands) {
    // A term that broadcasts along a label does not depend on it.
    Labels broadcast;
    for (const int64_t label : term.labels) {
      const SymInt size = term.sizes_of(label)[0];
      const auto differs = [&](const Term& other) {
        return has(other.labels, label) && other.sizes_of(label)[0] != size;
      };
      if (std::any_of(operands.begin(), operands.end(), differs) && size == 1) {
        broadcast.push_back(label);
      }
    }
    const Labels kept = except(term.labels, broadcast);
    const Tensor value = broadcast.empty() ? term.value : reshaped(term.value, term.sizes_of(kept));
    terms.push_back({value.to(working), kept});
  }
  // Contracted terms are dropped by rebuilding the list, since assigning to a handle of the user's
  // tensor would make a compiled function that captured it trace again.
  while (terms.size() > 1) {
    const auto [i, j] = cheapest_pair(terms, output);
    std::vector<Term> rest;
    rest.reserve(terms.size());
    for (size_t k = 0; k < terms.size(); ++k) {
      if (k == i) rest.push_back(contract(terms[i], terms[j], needed_after(terms, i, j, output)));
      if (k != i && k != j) rest.push_back(terms[k]);
    }
    terms.swap(rest);
  }
  const Term last = summed_down_to(terms[0], output);
  const Tensor result = last.arranged(output).to(dtype);
  return operands.size() == 1 || last.labels != output ? clone(result) : result;
}

// ---- Reading an equation.

class Equation {
 public:
  Equation(std::string_view equation, const std::vector<Tensor>& operands) : equation_(equation) {
    std::string compact(equation);
    std::erase(compact, ' ');
    const size_t arrow = compact.find("->");
    const std::vector<std::string> inputs = absl::StrSplit(compact.substr(0, arrow), ',');
    if (inputs.size() != operands.size()) {
      refuse(text("it has subscripts for ", inputs.size(), " operands, but got ", operands.size()));
    }
    for (size_t i = 0; i < inputs.size(); ++i) read_operand(inputs[i], operands[i], i);
    output_ =
        arrow == std::string::npos ? implicit_output() : read_output(compact.substr(arrow + 2));
  }

  const std::vector<Term>& terms() const { return terms_; }
  const Labels& output() const { return output_; }

 private:
  // A subscript's letters, and how many of them come before its "...".
  struct Subscript {
    Labels letters;
    std::optional<int64_t> ellipsis;

    Labels labels(int64_t ellipsis_dims) const {
      Labels all = letters;
      for (int64_t i = 1; ellipsis && i <= ellipsis_dims; ++i) {
        all.insert(all.begin() + *ellipsis, -i);
      }
      return all;
    }
  };

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("einsum: cannot apply \"", equation_, "\": ", cause);
  }

  static std::string name(int64_t label) {
    return label < 0 ? "\"...\"" : text("'", static_cast<char>(label), "'");
  }

  Subscript read(const std::string& subscript) const {
    Subscript result;
    for (size_t i = 0; i < subscript.size(); ++i) {
      if (absl::ascii_isalpha(subscript[i])) {
        result.letters.push_back(subscript[i]);
      } else if (!result.ellipsis && subscript.compare(i, 3, "...") == 0) {
        result.ellipsis = result.letters.size();
        i += 2;
      } else {
        refuse(text("the subscript \"", subscript, "\" may hold only letters and one \"...\""));
      }
    }
    return result;
  }

  void read_operand(const std::string& written, const Tensor& operand, size_t position) {
    const Subscript subscript = read(written);
    const int64_t spare = operand.dim() - static_cast<int64_t>(subscript.letters.size());
    if (spare < 0 || (spare > 0 && !subscript.ellipsis)) {
      refuse(text("\"", written, "\" names ", subscript.letters.size(), " dims, but operand ",
                  position, " is ", operand.type()));
    }
    ellipsis_dims_ = std::max(ellipsis_dims_, spare);
    letters_ = letters_ + subscript.letters;
    const Term term = without_repeats({operand, subscript.labels(spare)}, operand, position);
    for (const Term& earlier : terms_) {
      for (const int64_t label : among(term.labels, earlier.labels)) {
        const SymInt size = term.sizes_of(label)[0];
        const SymInt before = earlier.sizes_of(label)[0];
        if (size != before && size != 1 && before != 1) {
          refuse(text(name(label), " has size ", size, " in operand ", position, ", ",
                      operand.type(), ", but size ", before, " before that"));
        }
      }
    }
    terms_.push_back(term);
  }

  // Takes the diagonal of the dims that share a label.
  Term without_repeats(const Term& term, const Tensor& operand, size_t position) const {
    for (int64_t j = 0; j < term.value.dim(); ++j) {
      const int64_t label = term.labels[j];
      const int64_t i = term.dims_of(label)[0];
      if (i == j) continue;
      if (term.value.size(i) != term.value.size(j)) {
        refuse(text(name(label), " is repeated in operand ", position, ", ", operand.type(),
                    ", with the sizes ", term.value.size(i), " and ", term.value.size(j)));
      }
      Labels labels = term.labels;
      labels.erase(labels.begin() + j);
      labels.erase(labels.begin() + i);
      labels.push_back(label);
      return without_repeats({diagonal(term.value, 0, i, j), labels}, operand, position);
    }
    return term;
  }

  Labels implicit_output() const {
    Subscript output = {.ellipsis = 0};
    for (const int64_t letter : letters_) {
      if (std::count(letters_.begin(), letters_.end(), letter) == 1)
        output.letters.push_back(letter);
    }
    std::sort(output.letters.begin(), output.letters.end());
    return output.labels(ellipsis_dims_);
  }

  Labels read_output(const std::string& written) const {
    const Subscript output = read(written);
    for (const int64_t letter : output.letters) {
      if (!has(letters_, letter))
        refuse(text("the output has ", name(letter), ", but no operand does"));
      if (std::count(output.letters.begin(), output.letters.end(), letter) > 1) {
        refuse(text("the output has ", name(letter), " more than once"));
      }
    }
    return output.labels(ellipsis_dims_);
  }

  std::string_view equation_;
  std::vector<Term> terms_;
  Labels letters_;  // Of all operands, with repeats.
  int64_t ellipsis_dims_ = 0;
  Labels output_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const Equation parsed(equation, operands);
  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) {
    internal::check_same_device("einsum", operands[0], operand);
    dtype = promote_types(dtype, operand.dtype());
  }
  const bool plain_sum =
      operands.size() == 1 && parsed.output().size() < parsed.terms()[0].labels.size();
  if (plain_sum && !internal::has_derivative(dtype)) dtype = DType::kInt64;
  return contract_all(parsed.terms(), parsed.output(), dtype);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims) {
  if (dims < 0 || dims > a.dim() || dims > b.dim()) {
    fail("tensordot: cannot contract ", dims, " dims of ", a.type(), " and ", b.type());
  }
  Dims dims_a;
  Dims dims_b;
  for (int64_t i = 0; i < dims; ++i) {
    dims_a.push_back(a.dim() - dims + i);
    dims_b.push_back(i);
  }
  return tensordot(a, b, dims_a, dims_b);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b) {
  internal::check_same_dtype("tensordot", a, b);
  internal::check_same_device("tensordot", a, b);
  const auto refuse = [&](const std::string& cause) {
    fail("tensordot: cannot contract dims ", dims_a, " of ", a.type(), " with dims ", dims_b,
         " of ", b.type(), ": ", cause);
  };
  if (dims_a.size() != dims_b.size()) refuse("the lists differ in length");
  if (!dims_a.empty() && (a.dim() == 0 || b.dim() == 0)) refuse("a 0-dim tensor has none");
  const Dims inner_a = internal::normalize_dims("tensordot", dims_a, a);
  const Dims inner_b = internal::normalize_dims("tensordot", dims_b, b);

  Labels labels_a;
  Labels labels_b;
  for (int64_t i = 0; i < a.dim(); ++i) labels_a.push_back(i);
  for (int64_t i = 0; i < b.dim(); ++i) labels_b.push_back(a.dim() + i);
  for (size_t i = 0; i < inner_a.size(); ++i) {
    const SymInt m = a.size(inner_a[i]);
    const SymInt n = b.size(inner_b[i]);
    if (m != n && m != 1 && n != 1) refuse(text("the sizes ", m, " and ", n, " differ"));
    labels_b[inner_b[i]] = inner_a[i];
  }
  return contract_all({{a, labels_a}, {b, labels_b}}, except(labels_a + labels_b, inner_a),
                      a.dtype());
}

}  // namespace lamina
