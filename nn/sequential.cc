#include "lamina/nn/sequential.h"

namespace lamina {
namespace internal {

bool ErasedLayer::Mould::operator==(const Mould& other) const {
  const LayerMould& a = *shared;
  const LayerMould& b = *other.shared;
  return &a == &b || (typeid(a) == typeid(b) && a.key == b.key);
}

void ErasedLayer::take(const ModuleContents& contents, LayerMould& into) {
  for (const ModuleContents::Item& item : contents.items) {
    into.names.push_back(item.name);
    into.declared_buffers.push_back(item.declared_buffer);
    tensors.push_back(*item.slot);
    *item.slot = {};
  }
  for (bool* training : contents.modes) modes.push_back({std::exchange(*training, true)});
}

void ErasedLayer::give(const ModuleContents& contents) const {
  for (size_t i = 0; i < tensors.size(); ++i) *contents.items[i].slot = tensors[i];
  for (size_t i = 0; i < modes.size(); ++i) *contents.modes[i] = modes[i].training;
}

void ErasedLayer::list_own_contents(const std::string& path, ModuleContents& contents) const {
  for (size_t i = 0; i < tensors.size(); ++i) {
    contents.add(contents.join(path, mould.shared->names[i]), tensors[i],
                 mould.shared->declared_buffers[i]);
  }
  for (const Mode& mode : modes) contents.modes.push_back(const_cast<bool*>(&mode.training));
}

}  // namespace internal

namespace nn {

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor y = x;
  for (const internal::ErasedLayer& layer : layers_) y = layer.mould.shared->call(layer, y);
  return y;
}

void Sequential::list_own_contents(const std::string& path,
                                   internal::ModuleContents& contents) const {
  internal::list_contents(layers_, path, contents);
}

const internal::LayerMould& Sequential::mould_at(size_t i, const std::type_info& type) const {
  if (i >= size()) {
    internal::fail<IndexError>("Sequential::at: there is no layer ", i, " among ", size());
  }
  const internal::LayerMould& mould = *layers_[i].mould.shared;
  if (typeid(mould) != type) {
    internal::fail("Sequential::at: layer ", i, " is not of the type that was asked for");
  }
  return mould;
}

}  // namespace nn
}  // namespace lamina
