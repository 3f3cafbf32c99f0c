// Sequential: layers of any types, applied in turn.
#pragma once

#include <memory>
#include <string>
#include <typeinfo>
#include <vector>

#include "lamina/core/tree/tree_key.h"
#include "lamina/nn/contents.h"

namespace lamina {
namespace internal {

template <class T>
concept LayerLike = std::is_invocable_r_v<Tensor, const T&, const Tensor&>;

struct ErasedLayer;

// The immutable part of a layer: its type, its options, and where its tensors go.
struct LayerMould {
  virtual ~LayerMould() = default;
  virtual Tensor call(const ErasedLayer& layer, const Tensor& x) const = 0;

  TreeKey key;
  std::vector<std::string> names;
  std::vector<bool> declared_buffers;
};

// Trees are traversed by static type. So a type-erased layer keeps its tensors and modes where a
// traversal finds them, and is reassembled for each call.
struct ErasedLayer {
  struct Mode {
    bool training;
  };
  struct Mould {
    Mould(std::shared_ptr<const LayerMould> shared = {}) : shared(std::move(shared)) {}
    bool operator==(const Mould& other) const;
    bool is_complete() const { return shared->key.is_complete(); }
    std::shared_ptr<const LayerMould> shared;
  };

  // Moves the tensors and modes of `contents` here, and notes their names in `into`.
  void take(const ModuleContents& contents, LayerMould& into);
  void give(const ModuleContents& contents) const;
  void list_own_contents(const std::string& path, ModuleContents& contents) const;

  std::vector<Tensor> tensors;
  std::vector<Mode> modes;
  Mould mould;
};
LAMINA_TREE(ErasedLayer, tensors, modes, mould);

template <class Layer>
struct LayerMouldOf final : LayerMould {
  static_assert(!hides_tensors<Layer>() && !kIsA<Layer, std::function> && !kHasReferences<Layer>,
                "a layer of a Sequential is a struct that LAMINA_TREE declares, or a function that "
                "captures no tensor");

  LayerMouldOf(const Layer& layer, ErasedLayer& erased) : empty(copy_tree(layer)) {
    if constexpr (holds_tensors<Layer>()) erased.take(contents_of(empty), *this);
    key = key_of(empty);
  }

  Layer filled(const ErasedLayer& erased) const {
    Layer layer = copy_tree(empty);
    if constexpr (holds_tensors<Layer>()) erased.give(contents_of(layer, /*named=*/false));
    return layer;
  }
  Tensor call(const ErasedLayer& layer, const Tensor& x) const override { return filled(layer)(x); }

  Layer empty;
};

}  // namespace internal

namespace nn {

// A layer is a module that takes a Tensor and gives one, or such a function that captures no
// tensor. Its name is its position: "0.weight".
//
//   nn::Sequential mlp(nn::Linear(3, 16), nn::ReLU(), nn::Linear(16, 1));
class Sequential {
 public:
  // With no layers it returns its input.
  Sequential() = default;
  template <internal::LayerLike... Layers>
  requires(sizeof...(Layers) > 1 || !(std::derived_from<Layers, Sequential> && ...))
      Sequential(Layers... layers) {
    (push_back(std::move(layers)), ...);
  }

  // Adds a layer at the end.
  template <internal::LayerLike Layer>
  void push_back(Layer layer)  // NOLINT(performance-unnecessary-value-param): functions decay.
  {
    internal::ErasedLayer erased;
    erased.mould = {std::make_shared<internal::LayerMouldOf<Layer>>(layer, erased)};
    layers_.push_back(std::move(erased));
  }

  // The number of layers.
  size_t size() const { return layers_.size(); }

  // A copy of layer `i`, which shares its tensors: mlp.at<nn::Linear>(0).bias.zero_(). It throws if
  // that layer has another type.
  template <class Layer>
  Layer at(size_t i) const {
    const internal::LayerMould& mould = mould_at(i, typeid(internal::LayerMouldOf<Layer>));
    return static_cast<const internal::LayerMouldOf<Layer>&>(mould).filled(layers_[i]);
  }

  // Applies the layers in order.
  Tensor operator()(const Tensor& x) const;

  // The rest is for Lamina's own use.
  void list_own_contents(const std::string& path, internal::ModuleContents& contents) const;
  template <class Self>
  requires std::same_as<std::remove_const_t<Self>, Sequential>
  friend auto lamina_tree_members(Self& self) { return self.members(); }

 private:
  auto members() { return std::tie(layers_); }
  auto members() const { return std::tie(layers_); }
  const internal::LayerMould& mould_at(size_t i, const std::type_info& type) const;

  std::vector<internal::ErasedLayer> layers_;
};

}  // namespace nn
}  // namespace lamina
