// One call of a compiled function, with its C++ types. The cache sees it through HostCall.
#pragma once

#include "lamina/transforms/calling/outcome.h"

namespace lamina::internal {

// The bytes of a function object, in which its captures are.
struct FunctionState {
  const void* bytes = nullptr;
  size_t size = 0;
  size_t alignment = 1;
  // Whether the function is a traced graph, which keeps its tensors and always runs the same ops.
  bool is_graph = false;
};

template <class F>
FunctionState state_of(const F& f) {
  if constexpr (requires { lamina_inner_function(f); }) {
    return state_of(lamina_inner_function(f));
  } else if constexpr (requires { lamina_is_graph(f); }) {
    return {.is_graph = true};
  } else if constexpr (std::is_pointer_v<F> || std::is_member_pointer_v<F> || std::is_empty_v<F>) {
    return {};
  } else {
    return {&f, sizeof(F), alignof(F)};
  }
}

template <class Signature>
FunctionState state_of(const std::function<Signature>& f) {
  if (f.template target<Signature*>() != nullptr) return {};
  return {&f, sizeof(f), alignof(decltype(f))};
}

// An argument that cannot be copied faithfully, so it goes by reference. Its tensors are captures.
template <class T>
struct ByReference {
  T* value;
};

// The key of a call's arguments or outcome. It does not look behind pointers: the function gets
// those as they are, so the tensors there are captures too.
class CallKey : public TreeKey {
 public:
  static constexpr bool kFollowsPointers = false;

  enum class Kind : uint8_t {
    kExact,     // A key that cannot see all of a value is not comparable.
    kTrusting,  // Assumes that a value's == and a pointer's address tell everything.
    kRough,     // Leaves out floating-point numbers and addresses.
  };

  template <class Tree>
  CallKey(Kind kind, const Tree& tree, const void* tag = nullptr) : kind_(kind) {
    walk(tree, *this);
    add_tag(tag);
  }

  template <class T>
  void host(const T& value) {
    if constexpr (kIsA<T, ByReference>) {
      add_referent(*value.value);
    } else if constexpr (std::is_floating_point_v<T> || (std::is_pointer_v<T> && !Text<T>)) {
      if (kind_ != Kind::kRough) TreeKey::host(value);
    } else if constexpr (std::same_as<T, Scalar>) {
      if (kind_ != Kind::kRough || !value.is_floating_point()) TreeKey::host(value);
    } else if (KnownValue<T> || Bits<T> || requires { value.is_complete(); } ||
               kind_ == Kind::kTrusting) {
      TreeKey::host(value);
    } else if constexpr (kIsA<T, std::shared_ptr> &&
                         std::is_convertible_v<T, std::shared_ptr<void>>) {
      // A result that is made afresh in each call thereby differs between calls.
      add_address(kind_ == Kind::kExact ? value.get() : nullptr);
    } else {
      add_unknown();
    }
  }

 private:
  template <class T>
  void add_referent(const T& value) {
    if (kind_ != Kind::kTrusting) return add_unknown();
    if constexpr (holds_tensors<T>()) {
      add_address(&value);
    } else {
      const TreeKey inner = key_of(value);
      inner.is_comparable() ? TreeKey::host(Compared{inner}) : add_unknown();
    }
  }

  struct Compared {
    TreeKey key;
    bool operator==(const Compared&) const = default;
  };

  Kind kind_;
};

class HostCall {
 public:
  // Calls the function on copies of the arguments that have these leaves and SymInts. Gives the
  // slots of its Outcome.
  virtual Slots run(TensorList leaves, const Shape& integers) = 0;

  virtual CallKey key(CallKey::Kind kind) const = 0;
  virtual FunctionState function_state() const = 0;

  // These describe the latest run. The copy is null if the Outcome cannot be copied.
  virtual TreeKey outcome_key() const = 0;
  virtual std::shared_ptr<const void> copy_outcome() const = 0;

 protected:
  ~HostCall() = default;
};

// Whether a copy of a host value is as good as the value, and a change to it is easily seen.
template <class T>
constexpr bool is_plain_value() {
  if constexpr (Container<T>) {
    return []<class... Child>(Types<Child...>) {
      return (is_plain_value<Child>() && ...);
    }(child_types<T>());
  } else {
    return KnownValue<T> || Bits<T>;
  }
}

// The function gets a copy of such an argument, so that a call that fails leaves it as it was.
template <class Arg, class T = Owned<Arg>>
concept IsCopied = (!std::is_array_v<Arg> || Text<Arg>)&&(pointers_in<T>() & kUnique) == 0 &&
                   std::is_copy_constructible_v<T> && (holds_tensors<T>() || is_plain_value<T>());

template <class Arg>
using Kept = std::conditional_t<IsCopied<Arg>, Owned<Arg>, ByReference<Arg>>;
template <class Arg>
using Passed = std::conditional_t<IsCopied<Arg>, CopyOf<Arg>, Arg>;

// Its address stands for the type. It is not const, so that no linker merges two of them.
template <class T>
inline char type_tag = 0;

template <class F, class... Args>
class HostCallOf final : public HostCall {
 public:
  using Result = decltype(call_owned(std::declval<F&>(), std::declval<Passed<Args>&>()...));
  using Left = Outcome<Result, Kept<Args>...>;

  explicit HostCallOf(F& f, Args&... args) : f_(f), args_(args...) {}

  Slots inputs() const { return slots_of<false>(view()); }

  CallKey key(CallKey::Kind kind) const override { return {kind, view(), &type_tag<Left>}; }
  FunctionState function_state() const override { return state_of(f_); }

  Slots run(TensorList leaves, const Shape& integers) override {
    return run(leaves, integers, std::index_sequence_for<Args...>());
  }

  TreeKey outcome_key() const override { return CallKey(CallKey::Kind::kExact, *left_); }
  std::shared_ptr<const void> copy_outcome() const override {
    if constexpr (kIsCopyable) return std::make_shared<Left>(*left_);
    return nullptr;
  }

  // Ends the call, given the values of the leaves and the sizes. `earlier` is the Outcome of a call
  // like it, or null if the function has just run.
  auto finish(const void* earlier, TensorList& leaves, const SizeMap* sizes) {
    const auto* left = earlier != nullptr ? static_cast<const Left*>(earlier) : &*left_;
    if constexpr (std::same_as<Result, Tensor>) {
      if (left->is_one_tensor(leaves)) return Tensor(std::move(leaves[0]));
    }
    if constexpr (kIsCopyable) {
      if (earlier != nullptr) left_.emplace(*left);
    }
    fill_slots(slots_of<false>(*left_), leaves);
    if (sizes != nullptr) map_tree_sizes<false>(*sizes, *left_);
    return std::apply([&](Args&... args) { return left_->deliver(earlier == nullptr, args...); },
                      args_);
  }

 private:
  static constexpr bool kIsCopyable =
      (pointers_in<Result>() & kUnique) == 0 && std::is_copy_constructible_v<Result>;

  template <class Arg>
  using View = std::conditional_t<IsCopied<Arg>, Arg&, ByReference<Arg>>;
  template <class Arg>
  static View<Arg> view_of(Arg& arg) {
    if constexpr (IsCopied<Arg>) {
      return arg;
    } else {
      return {&arg};
    }
  }
  // A tuple of std::refs has the leaves that its copy has.
  template <class Arg>
  static decltype(auto) unwrapped_view_of(Arg& arg) {
    if constexpr (IsCopied<Arg> && pointers_in<Arg>() != pointers_in<Owned<Arg>>()) {
      return std::apply(
          [](auto&... parts) {
            return std::tuple<decltype(unwrapped_view_of(unwrapped(parts)))...>(
                unwrapped_view_of(unwrapped(parts))...);
          },
          arg);
    } else {
      return view_of(arg);
    }
  }
  auto view() const {
    return std::apply(
        [](Args&... args) {
          return std::tuple<decltype(unwrapped_view_of(args))...>(unwrapped_view_of(args)...);
        },
        args_);
  }

  template <class Arg>
  static Passed<Arg>& passed(Kept<Arg>& kept) {
    if constexpr (IsCopied<Arg>) {
      return kept;
    } else {
      return *kept.value;
    }
  }

  // Whether the function can change an argument. kIfIncomplete means that it takes a mutable
  // reference, so a change is assumed if the fingerprint cannot see the whole argument.
  enum class Changes : uint8_t { kNever, kPerhaps, kIfIncomplete };
  template <size_t kPosition, size_t... kI>
  static constexpr Changes changes(std::index_sequence<kI...> /*all*/) {
    using Arg = std::tuple_element_t<kPosition, std::tuple<Args...>>;
    if constexpr (std::is_const_v<Arg> || !IsCopied<Arg> || std::is_function_v<Arg> ||
                  std::is_array_v<Arg>) {
      return Changes::kNever;
    } else if constexpr (std::is_pointer_v<F> || requires { &F::operator(); }) {
      return std::is_invocable_v<
                 F&, std::conditional_t<kI == kPosition, const Passed<Args>&, Passed<Args>&>...> &&
                     std::same_as<Arg, Owned<Arg>>
                 ? Changes::kNever
                 : Changes::kIfIncomplete;
    } else {
      return Changes::kPerhaps;
    }
  }

  template <Changes kChanges, class Copy>
  static auto fingerprint_of(const Copy& copy) {
    if constexpr (kChanges == Changes::kNever) {
      return Nothing();
    } else {
      return Fingerprint<false>(copy);
    }
  }

  // A fingerprint misses a change inside a member that LAMINA_TREE leaves out.
  template <Changes kChanges, class Copy>
  static std::optional<Copy> if_changed(Copy& copy, const auto& before) {
    if constexpr (kChanges != Changes::kNever) {
      if ((kChanges == Changes::kIfIncomplete && !before.is_complete()) ||
          !(Fingerprint<false>(copy) == before)) {
        return std::move(copy);
      }
    }
    return std::nullopt;
  }

  template <size_t... kI>
  Slots run(TensorList& leaves, const Shape& integers,
            [[maybe_unused]] std::index_sequence<kI...> all) {
    std::tuple<Kept<Args>...> copies(view_of(std::get<kI>(args_))...);
    const Slots slots = slots_of<false>(copies);
    for (size_t i = 0; i < slots.size(); ++i) *slots[i] = std::move(leaves[i]);
    if (!integers.empty()) {
      IntegerFinder<false> finder;
      walk(copies, finder);
      for (size_t i = 0; i < integers.size(); ++i) *finder.integers[i] = integers[i];
    }
    [[maybe_unused]] const std::tuple before{
        fingerprint_of<changes<kI>(all)>(std::get<kI>(copies))...};
    Result result = call_owned(f_, passed<Args>(std::get<kI>(copies))...);
    left_.emplace(
        Left{std::move(result),
             {if_changed<changes<kI>(all)>(std::get<kI>(copies), std::get<kI>(before))...}});
    return slots_of<false>(*left_);
  }

  F& f_;
  std::tuple<Args&...> args_;
  std::optional<Left> left_;
};

}  // namespace lamina::internal
