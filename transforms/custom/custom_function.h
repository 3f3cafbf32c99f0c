// Functions with derivative rules of their own.
//
//   struct Clip : Function<Clip> {
//     static Tensor forward(Context& context, const Tensor& x, double limit) {
//       context.save(limit);
//       return x;
//     }
//     static Tensor backward(const Context& context, const Tensor& cotangent) {
//       const double limit = context.saved<double>(0);
//       return clamp(cotangent, -limit, limit);
//     }
//   };
//   Tensor y = Clip::apply(x, 1.0);
//
// docs/custom.md has the whole contract.
#pragma once

#include <memory>
#include <typeinfo>

#include "lamina/core/tree/tree_key.h"
#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/calling/skeleton.h"

namespace lamina {
namespace internal {

class CustomRecord;

// A tree of any type, with only the types of its tensors.
class Box {
 public:
  virtual ~Box() = default;
  virtual const std::type_info& type() const = 0;
  virtual TreeKey key() const = 0;
  virtual std::shared_ptr<const Box> with_sizes(SizeMap map) const = 0;
};

template <class Tree>
class BoxOf final : public Box {
 public:
  explicit BoxOf(const Tree& value) : tree(copy_tree(value)) { keep_only_types(slots_of(tree)); }

  const std::type_info& type() const override { return typeid(Tree); }
  TreeKey key() const override { return key_of(tree); }
  std::shared_ptr<const Box> with_sizes(SizeMap map) const override {
    auto copy = std::make_shared<BoxOf>(tree);
    map_tree_sizes(map, copy->tree);
    return copy;
  }

  Tree tree;
};

}  // namespace internal

// What one call's `forward` leaves for its rules.
class Context {
 public:
  // Each of `values` is a tensor, a host value or a tree, and takes the next position.
  template <class... Trees>
  void save(const Trees&... values) {
    (add(std::make_shared<internal::BoxOf<internal::Owned<const Trees>>>(values),
         internal::leaves_of(values)),
     ...);
  }

  // Throws unless a `Tree` was saved at this position.
  template <class Tree = Tensor>
  Tree saved(size_t position) const {
    const Entry& entry = find(position, typeid(Tree));
    return internal::with_leaves(static_cast<const internal::BoxOf<Tree>&>(*entry.box).tree,
                                 internal::Tensors(tensors_).subspan(entry.first, entry.count));
  }

 private:
  friend class internal::CustomRecord;

  struct Entry {
    std::shared_ptr<const internal::Box> box;
    size_t first;
    size_t count;
  };

  void add(std::shared_ptr<const internal::Box> box, internal::Tensors leaves);
  const Entry& find(size_t position, const std::type_info& type) const;

  std::vector<Entry> entries_;
  internal::TensorList tensors_;
};

namespace internal {

// Every Tensor of a tree, the undefined ones too.
struct HandleFinder : TreeVisitor {
  void tensor(const Tensor& leaf) { handles.push_back(leaf); }
  void undefined() { handles.emplace_back(); }
  TensorList& handles;
};

template <class Tree>
TensorList handles_of(const Tree& tree) {
  TensorList handles;
  HandleFinder finder = {{}, handles};
  walk(tree, finder);
  return handles;
}

// A user's function with its types erased. A rule that was left out is null.
struct CustomRules {
  struct Forwarded {
    std::shared_ptr<const Box> result;
    TensorList handles;
  };
  using Forward = Forwarded (*)(Context& context, const Box& arguments, Tensors leaves);

  struct Derivative {
    TensorList (*call)(Context& context, Tensors given) = nullptr;
    // How many tensors the rule takes. Absent if it takes a vector of any length.
    std::optional<size_t> arity;
  };

  const std::type_info& type;
  Forward forward;
  Forward batch;
  Derivative backward;
  Derivative jvp;
};

// The result's Box, and its leaves.
std::pair<std::shared_ptr<const Box>, TensorList> apply_custom(const CustomRules& rules,
                                                               std::shared_ptr<const Box> arguments,
                                                               Tensors handles);

template <auto kRule, class Result, class C, class... Parameters>
constexpr CustomRules::Derivative erase_rule(Result (*)(C, Parameters...)) {
  if constexpr ((kIsA<std::decay_t<Parameters>, std::vector> && ...) &&
                sizeof...(Parameters) == 1) {
    return {[](Context& context, Tensors given) {
      return handles_of(kRule(context, std::vector<Tensor>(given.begin(), given.end())));
    }};
  } else {
    return {[](Context& context, Tensors given) {
              return [&]<size_t... kI>(std::index_sequence<kI...>) {
                return handles_of(kRule(context, given[kI]...));
              }
              (std::index_sequence_for<Parameters...>());
            },
            sizeof...(Parameters)};
  }
}

template <class Inputs, class Call>
CustomRules::Forwarded erased_forward(Context& context, const Box& arguments, Tensors leaves) {
  Inputs inputs = with_leaves(static_cast<const BoxOf<Inputs>&>(arguments).tree, leaves);
  Call call;
  const auto result =
      std::apply([&](auto&... args) { return call_owned(call, context, args...); }, inputs);
  return {std::make_shared<BoxOf<Owned<decltype(result)>>>(result), handles_of(result)};
}

template <class Derived>
struct CallForward {
  auto operator()(auto&... args) const { return Derived::forward(args...); }
};

template <class Derived, class Result>
struct CallBatch {
  Result operator()(auto&... args) const { return Derived::batch(args...); }
};

}  // namespace internal

// The base of a function with rules of its own, which names itself as `Derived`: see above.
template <class Derived>
struct Function {
  // Calls Derived::forward(context, args...), as one op to every transform.
  template <class... Args>
  static auto apply(const Args&... args) {
    using namespace internal;  // NOLINT(google-build-using-namespace)
    using Inputs = std::tuple<Owned<const Args>...>;
    using Result =
        Owned<std::invoke_result_t<CallForward<Derived>, Context&, Owned<const Args>&...>>;
    static constexpr CustomRules rules = [] {
      CustomRules found = {typeid(Derived), erased_forward<Inputs, CallForward<Derived>>};
      if constexpr (requires { &Derived::batch; }) {
        found.batch = erased_forward<Inputs, CallBatch<Derived, Result>>;
      }
      if constexpr (requires { &Derived::backward; }) {
        found.backward = erase_rule<&Derived::backward>(&Derived::backward);
      }
      if constexpr (requires { &Derived::jvp; })
        found.jvp = erase_rule<&Derived::jvp>(&Derived::jvp);
      return found;
    }();
    const Inputs inputs(owned(args)...);
    const auto [result, leaves] =
        apply_custom(rules, std::make_shared<BoxOf<Inputs>>(inputs), handles_of(inputs));
    return with_leaves(static_cast<const BoxOf<Result>&>(*result).tree, leaves);
  }
};

}  // namespace lamina
