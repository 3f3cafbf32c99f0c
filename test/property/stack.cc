#include "lamina/test/property/stack.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "lamina/lamina.h"

namespace lamina::property {
namespace {

using enum Transform;
using Positions = std::vector<size_t>;

constexpr std::array kNames = {"kVmap",       "kJvp",    "kVjp",           "kGrad",
                               "kJacfwd",     "kJacrev", "kFunctionalize", "kMakeFxReal",
                               "kMakeFxFake", "kCompile"};

template <class T>
std::vector<T> taken(const std::vector<T>& all, const Positions& positions) {
  std::vector<T> some;
  some.reserve(positions.size());
  for (const size_t i : positions) some.push_back(all[i]);
  return some;
}

template <class List>
List followed_by(List first, const List& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// `inner` as a function of the inputs at `positions`, which captures the others from `given`.
ListFunction partial(const Subject& inner, const Positions& positions, const Values& given) {
  return [&](const Values& arguments) {
    Values inputs;
    size_t next = 0;
    for (size_t i = 0; i < inner.inputs.size(); ++i) {
      const bool is_argument = next < positions.size() && positions[next] == i;
      inputs.push_back(is_argument ? arguments[next++] : given[i]);
    }
    return inner.function(inputs);
  };
}

Shape with_batch(Shape shape, int64_t dim, int64_t size) {
  shape.insert(dim < 0 ? shape.end() : shape.begin() + dim, size);
  return shape;
}

Subject under_vmap(const Layer& layer, const Subject& inner) {
  // A dim applies to a whole argument, so there is an argument for each dim.
  constexpr std::array<std::optional<int64_t>, 4> kDims = {0, 1, -1, std::nullopt};
  std::array<Positions, kDims.size()> groups;
  Subject outer = inner;
  for (size_t i = 0; i < inner.inputs.size(); ++i) {
    const std::optional<int64_t> dim = mapped_dim(layer, inner, i);
    groups[std::ranges::find(kDims, dim) - kDims.begin()].push_back(i);
    if (dim) outer.inputs[i] = with_batch(inner.inputs[i], *dim, layer.batch_size);
  }
  for (Shape& shape : outer.outputs) shape = with_batch(shape, layer.out_dim, layer.batch_size);
  outer.function = [=](const Values& x) {
    const auto example = [&](const Values& a, const Values& b, const Values& c, const Values& d) {
      const std::array members = {&a, &b, &c, &d};
      Values inputs(x.size());
      for (size_t g = 0; g < groups.size(); ++g) {
        for (size_t k = 0; k < groups[g].size(); ++k) inputs[groups[g][k]] = (*members[g])[k];
      }
      return inner.function(inputs);
    };
    VmapOptions options = {.in_dims = {kDims[0], kDims[1], kDims[2], kDims[3]},
                           .out_dims = {layer.out_dim}};
    if (layer.chunk_size > 0) options.chunk_size = layer.chunk_size;
    return vmap(example, options)(taken(x, groups[0]), taken(x, groups[1]), taken(x, groups[2]),
                                  taken(x, groups[3]));
  };
  return outer;
}

// `extra` are the tangents or cotangents.
Values derivative(Transform transform, const ListFunction& f, const Values& x, const Values& extra,
                  const Shapes& outputs) {
  const auto loss = [&](const Values& arguments) {
    const Values results = f(arguments);
    const Values weights = loss_weights(outputs);
    Tensor total = sum(results[0] * weights[0]);
    for (size_t i = 1; i < results.size(); ++i) total = total + sum(results[i] * weights[i]);
    return total;
  };
  const auto of_one = [&](const Tensor& argument) { return f({argument}); };
  switch (transform) {
    case kJvp: {
      const auto [results, tangents] = jvp(f, x, extra);
      return followed_by(results, tangents);
    }
    case kVjp:
      return std::get<1>(vjp(f, x))(extra);
    case kGrad:
      return grad(loss)(x);
    case kJacfwd:
      return jacfwd(of_one)(x[0]);
    default:
      return jacrev(of_one)(x[0]);
  }
}

Subject under_derivative(const Layer& layer, const Subject& inner) {
  const Positions positions = arguments_of(layer, inner);
  const Shapes variables = taken(inner.inputs, positions);
  Subject outer = inner;
  if (layer.transform == kJvp) {
    outer.inputs = followed_by(inner.inputs, variables);
    outer.outputs = followed_by(inner.outputs, inner.outputs);
  } else if (layer.transform == kVjp || layer.transform == kGrad) {
    if (layer.transform == kVjp) outer.inputs = followed_by(inner.inputs, inner.outputs);
    outer.outputs = variables;
  } else {
    for (Shape& shape : outer.outputs) shape = followed_by(shape, variables[0]);
  }
  outer.function = [=](const Values& x) {
    return derivative(layer.transform, partial(inner, positions, x), taken(x, positions),
                      {x.begin() + std::ssize(inner.inputs), x.end()}, inner.outputs);
  };
  return outer;
}

// Gives a function like `f`.
ListFunction traced(Transform transform, const ListFunction& f, const Shapes& shapes) {
  if (transform == kFunctionalize) return functionalize(f);
  if (transform == kCompile) return compile(f, {.fullgraph = true});
  const TraceMode mode = transform == kMakeFxReal ? TraceMode::kReal : TraceMode::kFake;
  return make_fx(f, {.mode = mode})(samples(shapes, 2));
}

Subject under_trace(const Layer& layer, const Subject& inner) {
  const Positions positions = arguments_of(layer, inner);
  Subject outer = inner;
  if (positions.size() == inner.inputs.size()) {
    outer.function = traced(layer.transform, inner.function, inner.inputs);
  } else {
    outer.function = [=](const Values& x) {
      return traced(layer.transform, partial(inner, positions, x),
                    taken(inner.inputs, positions))(taken(x, positions));
    };
  }
  return outer;
}

// The same function, provided that each result is a tensor of its own.
ListFunction writing_results(const ListFunction& f) {
  return [f](const Values& x) {
    Values results = f(x);
    for (const Tensor& result : results) result.mul_(2);
    for (Tensor& result : results) result = result / 2;
    return results;
  };
}

}  // namespace

Layer random_layer(Random& random) {
  Layer layer = {.transform = random.one_in(6)
                                  ? kVmap
                                  : static_cast<Transform>(random.below(std::ssize(kNames)))};
  if (layer.transform == kVmap) {
    layer.roles.resize(random.between(1, 5));
    for (char& role : layer.roles) role = random.pick({'f', 's', 'l', '-'});
    layer.batch_size = random.one_in(20) ? 0 : random.pick({1, 2, 2, 2, 3});
    layer.out_dim = random.pick({0, -1});
    layer.chunk_size = random.one_in(8) ? random.between(1, 2) : 0;
  } else if (random.one_in(layer.transform < kFunctionalize ? 2 : 4)) {
    layer.roles = random.pick({"f-", "-f", "ff-", "--f"});
  }
  layer.writes_results = layer.transform < kFunctionalize && random.one_in(4);
  return layer;
}

std::string source_of(const Layer& layer) {
  std::string source =
      absl::StrCat("{", kNames[static_cast<size_t>(layer.transform)], ", \"", layer.roles, "\"");
  if (layer.transform == kVmap || layer.writes_results) {
    absl::StrAppend(&source, ", ", layer.batch_size, ", ", layer.out_dim, ", ", layer.chunk_size);
  }
  return source + (layer.writes_results ? ", /*writes_results=*/true}" : "}");
}

std::vector<size_t> arguments_of(const Layer& layer, const Subject& inner) {
  Positions positions;
  for (size_t i = 0; i < inner.inputs.size(); ++i) {
    if (layer.roles[i % layer.roles.size()] != '-') positions.push_back(i);
  }
  if (positions.empty() || layer.transform == kJacfwd || layer.transform == kJacrev) {
    positions.resize(1);
  }
  return positions;
}

std::optional<int64_t> mapped_dim(const Layer& layer, const Subject& inner, size_t input) {
  if (!std::ranges::binary_search(arguments_of(layer, inner), input)) return std::nullopt;
  const char role = layer.roles[input % layer.roles.size()];
  if (role == 's' && !inner.inputs[input].empty()) return 1;
  return role == 'l' ? -1 : 0;
}

Values loss_weights(const Shapes& outputs) { return samples(outputs, 3); }

Subject guarded(const Layer& layer, const Subject& inner) {
  if (!inner.writes_inputs || layer.transform >= kFunctionalize) return inner;
  Subject safe = inner;
  safe.function = [f = inner.function, positions = arguments_of(layer, inner)](const Values& x) {
    Values inputs;
    for (size_t i = 0; i < x.size(); ++i) {
      inputs.push_back(std::ranges::binary_search(positions, i) ? x[i] : clone(x[i]));
    }
    return f(inputs);
  };
  return safe;
}

Subject transformed(const Layer& layer, const Subject& inner) {
  const Subject safe = guarded(layer, inner);
  if (layer.transform >= kFunctionalize) return under_trace(layer, safe);
  Subject outer =
      layer.transform == kVmap ? under_vmap(layer, safe) : under_derivative(layer, safe);
  if (layer.writes_results) outer.function = writing_results(outer.function);
  return outer;
}

}  // namespace lamina::property
