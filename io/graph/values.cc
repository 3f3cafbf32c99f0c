#include "lamina/io/graph/values.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "lamina/core/base/fork.h"
#include "lamina/core/exact_literal.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/io/tensors/elements.h"
#include "lamina/ops/random.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::stored {
namespace {

// The tensor named "x.exact" holds the float64 values of the literal named "x".
constexpr char kExactSuffix[] = ".exact";

// Adding a guard updates the range of every expression, so these limits bound the time to load.
constexpr size_t kMostExpressions = size_t{1} << 16;
constexpr size_t kMostGuardsTimesExpressions = size_t{1} << 24;

template <class T>
using Name = std::pair<T, const char*>;

constexpr Name<SymOp> kOps[] = {{SymOp::kFloorDiv, "floordiv"},
                                {SymOp::kMod, "mod"},
                                {SymOp::kMin, "min"},
                                {SymOp::kMax, "max"}};
// By the prefix of a symbol's name.
constexpr Name<char> kSymbols[] = {{'s', "size"}, {'t', "stride"}, {'k', "integer"}, {'u', "read"}};

template <class T, size_t kCount>
const char* name_in(const Name<T> (&names)[kCount], T value) {
  for (const auto& [known, name] : names) {
    if (known == value) return name;
  }
  fail("a value of an attribute has no stored form");
}

[[noreturn]] void fail_unknown(const Json& name) {
  fail("the name ", shown(string_in(name)), " is unknown");
}

template <class T, size_t kCount>
T value_in(const Name<T> (&names)[kCount], const Json& json) {
  for (const auto& [value, name] : names) {
    if (string_in(json) == name) return value;
  }
  fail_unknown(json);
}

}  // namespace

bool is_control(const Primitive& primitive) {
  return &primitive == &kCond || &primitive == &kWhileLoop || &primitive == &kScan ||
         &primitive == &kCheckpoint;
}

const Primitive* stored_primitive(std::string_view name) {
  for (const Primitive* primitive : {&kItem, &kPrint, &kCond, &kWhileLoop, &kScan, &kCheckpoint}) {
    if (primitive->name == name) return primitive;
  }
  return find_primitive(name);
}

// ---- Encoding.

std::string Encoder::name_of(size_t entry) {
  used_.insert(entry);
  return "e" + std::to_string(entry);
}

Json Encoder::operator()(SymInt value) {
  if (!value.is_symbolic()) return bits_of(value);
  if (symbols_ == nullptr || !symbols_->owns(value)) {
    fail("it holds a symbolic size of an enclosing trace. Trace and save it outside that one.");
  }
  return name_of(ShapeEnv::expression_of(value));
}

Json Encoder::operator()(const Scalar& value) {
  if (value.is_symbolic()) return (*this)(value.to<SymInt>());
  if (value.is_bool()) return value.to<bool>();
  if (value.is_integer()) return bits_of(value);
  if (std::isfinite(value.to<double>())) return value.to<double>();
  return Json::object_t{{"float_bits", bits_of(value)}};
}

Json Encoder::operator()(DType value) { return info_of(value).name; }

Json Encoder::attributes(const AttributeSchema& schema, AttributesRef attributes) {
  Json::object_t json;
  schema.read(attributes, [&](const Field& field) {
    std::visit([&](const auto* value) { json.emplace(field.name.stored, (*this)(*value)); },
               field.value);
  });
  return json;
}

Json Encoder::operator()(Device value) {
  if (value == Device::cpu()) return "cpu";
  return Json::object_t{{"cuda", value.index()}};
}

Json Encoder::operator()(const TensorType& value) {
  return Json::array_t{(*this)(value.dtype), (*this)(value.shape), (*this)(value.device)};
}

Json Encoder::operator()(const Tensor& value) {
  const std::string name = std::to_string(tensors.size());
  tensors.emplace(name, on_host(value));
  if (const Dense* dense = as_dense(value); dense != nullptr && has_exact_values(*dense)) {
    tensors.emplace(name + kExactSuffix, on_host(exact_view(*dense)));
  }
  return name;
}

Json Encoder::operator()(const std::shared_ptr<GeneratorState>& value) {
  if (value == default_generator().impl()) return "default";
  const size_t position =
      std::find(generators_.begin(), generators_.end(), value) - generators_.begin();
  if (position == generators_.size()) generators_.push_back(value);
  return position;
}

// Each term is a coefficient and its factors.
Json Encoder::terms_of(const Polynomial& sum) {
  Json::array_t terms;
  for (const auto& [factors, coefficient] : sum) {
    Json::array_t term = {bits_of(narrowed(coefficient))};
    for (const size_t factor : factors) term.emplace_back(name_of(factor));
    terms.emplace_back(std::move(term));
  }
  return terms;
}

Json Encoder::definition_of(size_t entry, const std::vector<ItemAttributes>& reads) {
  const Expression& expression = symbols_->expression(entry);
  Json::object_t fields = {{"name", name_of(entry)}};
  if (const auto* sum = std::get_if<Polynomial>(&expression)) {
    fields.insert({{"kind", "sum"}, {"terms", terms_of(*sum)}});
  } else if (const auto* binary = std::get_if<Binary>(&expression)) {
    fields.insert({{"kind", "call"},
                   {"op", name_in(kOps, binary->op)},
                   {"a", terms_of(binary->a)},
                   {"b", terms_of(binary->b)}});
  } else {
    fields.insert({{"kind", name_in(kSymbols, std::get<Symbol>(expression).name[0])},
                   {"traced", symbols_->hint(symbols_->name(entry))}});
    for (const ItemAttributes& read : reads) {
      if (ShapeEnv::expression_of(read.symbol) != entry) continue;
      fields.insert({{"min", read.min}, {"max", read.max}});
    }
  }
  return fields;
}

Json Encoder::guards() {
  Json::array_t list;
  if (symbols_ == nullptr) return list;
  for (const auto& [entry, interval, inside] : symbols_->guard_list()) {
    const bool below = interval.low != -Interval::kUnbounded;
    const Wide bound = below ? interval.low : interval.high;
    // No SymInt reaches such a bound.
    if (bound < SymInt::kMin || bound > INT64_MAX) continue;
    const char* relation = interval.is_point() ? (inside ? "==" : "!=") : (below ? ">=" : "<=");
    list.emplace_back(Json::array_t{name_of(entry), relation, static_cast<int64_t>(bound)});
  }
  return list;
}

void Encoder::add_tables(Json::object_t& file, const std::vector<ItemAttributes>& reads) {
  file.emplace("guards", guards());
  // A definition uses only earlier ones.
  Json::array_t sizes;
  for (size_t entry = symbols_ == nullptr ? 0 : symbols_->expression_count(); entry-- > 0;) {
    if (used_.contains(entry)) sizes.push_back(definition_of(entry, reads));
  }
  file.emplace("sizes", Json::array_t(sizes.rbegin(), sizes.rend()));
  Json::array_t generators;
  for (const auto& state : generators_) {
    // A file's integers are signed.
    generators.emplace_back(Json::object_t{{"seed", static_cast<int64_t>(state->seed)},
                                           {"draws", static_cast<int64_t>(state->counter)}});
  }
  file.emplace("generators", std::move(generators));
}

// ---- Decoding.

Decoder::Decoder(const Json& file, const NamedTensors& tensors) : tensors_(tensors) {
  for (const Json& definition : list_in(field_in(file, "sizes"))) {
    const std::string& name = string_in(field_in(definition, "name"));
    const SymInt size = within([&] { return add_size(definition); }, "the size ", shown(name));
    if (!sizes_.emplace(name, size).second) fail("the size ", shown(name), " is defined twice");
  }
  const Json::array_t& guards = list_in(field_in(file, "guards"));
  if (guards.size() * symbols_->expression_count() > kMostGuardsTimesExpressions) {
    fail("it has ", guards.size(), " guards on ", symbols_->expression_count(),
         " expressions: the limit of the product is ", kMostGuardsTimesExpressions);
  }
  for (const Json& guard : guards) add_guard(guard);
  for (const Json& state : list_in(field_in(file, "generators"))) {
    generators_.push_back(std::make_shared<GeneratorState>(integer_in(field_in(state, "seed"))));
    generators_.back()->counter = integer_in(field_in(state, "draws"));
  }
}

SymInt Decoder::sum_of(const Json& terms) {
  SymInt sum = 0;
  for (const Json& factors : list_in(terms)) {
    SymInt term = 1;
    for (const Json& factor : list_in(factors)) term *= as<SymInt>(factor);
    sum += term;
    if (symbols_->expression_count() > kMostExpressions) {
      fail("there are more than ", kMostExpressions, " symbolic expressions");
    }
  }
  return sum;
}

SymInt Decoder::add_symbol(const Json& definition) {
  const char prefix = value_in(kSymbols, field_in(definition, "kind"));
  const int64_t hint = SymInt(integer_in(field_in(definition, "traced")));
  ItemAttributes read = {.min = prefix == 'k' ? SymInt::kMin : 0, .max = INT64_MAX};
  if (prefix == 'u') {
    read.min = integer_in(field_in(definition, "min"));
    read.max = integer_in(field_in(definition, "max"));
  }
  if (hint < read.min || hint > read.max) fail("its traced value ", hint, " is out of its range");
  if (prefix != 'u') return symbols_->add_input(prefix, hint, read.min, read.max);
  read.symbol = symbols_->add_read(hint, read.min, read.max);
  return reads_.emplace_back(read).symbol;
}

SymInt Decoder::add_size(const Json& definition) {
  const std::string& kind = string_in(field_in(definition, "kind"));
  if (kind == "sum") return sum_of(field_in(definition, "terms"));
  if (kind != "call") return add_symbol(definition);
  const SymOp op = value_in(kOps, field_in(definition, "op"));
  const SymInt a = sum_of(field_in(definition, "a"));
  const SymInt b = sum_of(field_in(definition, "b"));
  if ((op == SymOp::kFloorDiv || op == SymOp::kMod) && symbols_->hint(b) == 0) {
    fail("it divides by zero");
  }
  return symbols_->apply(op, a, b);
}

void Decoder::add_guard(const Json& guard) {
  const Json::array_t& parts = entries(guard, 3);
  const auto size = as<SymInt>(parts[0]);
  const std::string& relation = string_in(parts[1]);
  const SymInt bound = integer_in(parts[2]);
  if ((relation == "==" && size == bound) || (relation == "!=" && size != bound) ||
      (relation == ">=" && size >= bound) || (relation == "<=" && size <= bound)) {
    return;
  }
  fail("the guard ", shown(guard.dump()), " does not hold for the traced sizes");
}

void Decoder::check_symbols(const Shape& sizes, char prefix) const {
  for (const SymInt size : sizes) {
    if (!size.is_symbolic()) continue;
    if (symbols_->is_symbol(size) && symbols_->print(size)[0] == prefix) continue;
    fail("an argument's ", name_in(kSymbols, prefix), " cannot be ", symbols_->print(size));
  }
}

void Decoder::check_next_read(const ItemAttributes* item) {
  const ItemAttributes* next = reads_seen_ < reads_.size() ? &reads_[reads_seen_++] : nullptr;
  if (item == next ||
      (item != nullptr && next != nullptr && identical(item->symbol, next->symbol) &&
       item->min == next->min && item->max == next->max)) {
    return;
  }
  fail("the sizes that are read from data do not match the nodes that read them");
}

std::shared_ptr<const Symbols> Decoder::symbols() const {
  return symbols_->expression_count() == 0 ? nullptr : symbols_;
}

const Json::array_t& Decoder::entries(const Json& json, size_t count) {
  if (list_in(json).size() != count) {
    fail("expected a list of ", count, ", and found ", shown(json.dump()));
  }
  return list_in(json);
}

void Decoder::operator()(const Json& json, const char*& value) {
  constexpr size_t kLongest = 1000;
  if (json.is_null()) return;
  if (string_in(json).size() > kLongest) fail("a message has more than ", kLongest, " bytes");
  const std::lock_guard lock(global_mutex(Lock::kStoredMessages));
  auto& known = lasting([] { return std::set<std::string>(); });
  value = known.insert(string_in(json)).first->c_str();
}

void Decoder::operator()(const Json& json, SymInt& value) {
  if (json.is_string()) {
    const auto found = sizes_.find(string_in(json));
    if (found == sizes_.end()) fail("there is no size ", shown(string_in(json)));
    value = found->second;
  } else {
    value = integer_in(json);
  }
}

void Decoder::operator()(const Json& json, Scalar& value) {
  if (json.is_boolean()) {
    value = json.get<bool>();
  } else if (json.is_number_float()) {
    value = json.get<double>();
  } else if (json.is_object()) {
    value = std::bit_cast<double>(integer_in(field_in(json, "float_bits")));
  } else {
    value = json.is_string() ? Scalar(as<SymInt>(json)) : integer_in(json);
  }
}

void Decoder::operator()(const Json& json, DType& value) {
  const std::optional<DType> dtype = dtype_spelled(&DTypeInfo::name, string_in(json));
  if (!dtype) fail_unknown(json);
  value = *dtype;
}

void Decoder::operator()(const Json& json, const EnumField& field) {
  const auto* const name = std::find(field.names.begin(), field.names.end(), string_in(json));
  if (name == field.names.end()) fail_unknown(json);
  *field.value = static_cast<uint8_t>(name - field.names.begin());
}

OwnedAttributes Decoder::attributes(const AttributeSchema& schema, const Json& json) {
  size_t count = 0;
  OwnedAttributes attributes = schema.fill([&](const Field& field) {
    std::visit([&](auto* value) { (*this)(field_in(json, field.name.stored), *value); },
               field.value);
    ++count;
  });
  if (object_in(json).size() != count) fail("it has an attribute that is unknown");
  return attributes;
}

void Decoder::operator()(const Json& json, Device& value) {
  value = json == "cpu"
              ? Device::cpu()
              : Device::cuda(static_cast<int>(index_in(field_in(json, "cuda"), UINT8_MAX + 1)));
}

void Decoder::operator()(const Json& json, TensorType& value) {
  const Json::array_t& parts = entries(json, 3);
  value = {as<Shape>(parts[1]), as<DType>(parts[0]), as<Device>(parts[2])};
  if (rank(value.shape) > kMaxRank) fail("a tensor has more than ", kMaxRank, " dims");
  // A symbolic size is checked by the op that gives it, since a check here could add a guard.
  Shape constants;
  for (const SymInt size : value.shape) constants.push_back(size.is_symbolic() ? SymInt(1) : size);
  check_sizes("no tensor can hold it", constants);
}

void Decoder::operator()(const Json& json, Tensor& value) {
  const auto found = tensors_.find(string_in(json));
  if (found == tensors_.end()) fail("there is no tensor ", shown(string_in(json)));
  if (!found->second.defined()) fail("Lamina has no dtype for the tensor ", shown(found->first));
  value = found->second;
  const auto exact = tensors_.find(found->first + kExactSuffix);
  if (exact == tensors_.end()) return;
  if (value.dtype() != DType::kFloat32 || !exact->second.defined() ||
      exact->second.type() != TensorType{value.shape(), DType::kFloat64}) {
    fail("the tensor ", shown(exact->first), " does not hold the doubles of a float32 literal");
  }
  const auto doubles = std::make_shared<Tensor>(exact->second);
  const Dense& wide = *as_dense(*doubles);
  value = execute({kConvert, {*doubles}, ConvertAttributes{DType::kFloat32, Device::cpu()}},
                  value.type());
  set_exact_values(*as_dense(value), {doubles, wide.data<double>()});
}

void Decoder::operator()(const Json& json, std::shared_ptr<GeneratorState>& value) {
  value = json == "default" ? default_generator().impl()
                            : generators_[index_in(json, generators_.size())];
}

}  // namespace lamina::internal::stored
