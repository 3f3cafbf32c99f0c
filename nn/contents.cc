#include "lamina/nn/contents.h"

#include <fnmatch.h>

#include <map>

#include "lamina/nn/gradients.h"

namespace lamina::internal {

std::string ModuleContents::join(const std::string& path, std::string_view name) const {
  if (!named) return {};
  std::string joined = path;
  if (!path.empty() && !name.empty()) joined += '.';
  return joined += name;
}

void ModuleContents::add(std::string name, const Tensor& tensor, bool declared_buffer) {
  items.push_back({std::move(name), const_cast<Tensor*>(&tensor), declared_buffer});
}

std::vector<size_t> ModuleContents::first_places() const {
  std::map<const void*, size_t> seen;
  std::vector<size_t> places;
  for (const Item& item : items) {
    const size_t here = places.size();
    places.push_back(item.slot->defined() ? seen.emplace(&item.slot->impl(), here).first->second
                                          : here);
  }
  return places;
}

std::string_view take_member_name(std::string_view& names) {
  const size_t end = std::min(names.find(','), names.size());
  std::string_view name = names.substr(0, end);
  names.remove_prefix(std::min(end + 1, names.size()));
  if (name.starts_with(' ')) name.remove_prefix(1);
  if (name.ends_with(' ')) name.remove_suffix(1);
  return name;
}

std::vector<bool> parameters_named(const char* op, const ModuleContents& contents,
                                   const std::vector<std::string>& patterns) {
  std::vector<bool> named(contents.items.size());
  for (const std::string& pattern : patterns) {
    const std::string inside = pattern + ".*";
    const std::string* example = nullptr;
    bool found = false;
    for (size_t i = 0; i < named.size(); ++i) {
      if (!contents.items[i].is_parameter()) continue;
      const std::string& name = contents.items[i].name;
      example = &name;
      if (name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
          fnmatch(inside.c_str(), name.c_str(), 0) == 0) {
        named[i] = found = true;
      }
    }
    if (found) continue;
    fail(op, ": \"", pattern, "\" names no parameter",
         example != nullptr ? ". Their names are like \"" + *example + "\"" : std::string());
  }
  return named;
}

// ---- Gradients.

std::vector<Tensor> matched_gradients(const char* op, const ModuleContents& module,
                                      const ModuleContents& gradient) {
  if (module.items.size() != gradient.items.size()) {
    fail(op, ": the module has ", module.items.size(), " places for tensors, and the gradient ",
         gradient.items.size());
  }
  std::vector<Tensor> slopes(module.items.size());
  for (size_t i = 0; i < slopes.size(); ++i) {
    const ModuleContents::Item& parameter = module.items[i];
    const ModuleContents::Item& slope = gradient.items[i];
    if (!parameter.is_parameter() || !slope.slot->defined()) continue;
    if (slope.name != parameter.name || slope.slot->type() != parameter.slot->type()) {
      fail(op, ": where the module has \"", parameter.name, "\", ", parameter.slot->type(),
           ", the gradient has \"", slope.name, "\", ", slope.slot->type());
    }
    slopes[i] = *slope.slot;
  }
  return slopes;
}

std::vector<Tensor> accumulated_gradients(const ModuleContents& module) {
  const std::vector<size_t> first = module.first_places();
  std::vector<Tensor> slopes(first.size());
  for (size_t i = 0; i < slopes.size(); ++i) {
    if (module.items[i].is_parameter() && first[i] == i) slopes[i] = module.items[i].slot->grad();
  }
  return slopes;
}

std::vector<size_t> trainable_positions(const ModuleContents& contents,
                                        const std::vector<std::string>& frozen) {
  const std::vector<bool> is_frozen = parameters_named("loss_and_grads", contents, frozen);
  std::vector<size_t> positions;
  for (size_t i = 0; i < is_frozen.size(); ++i) {
    if (contents.items[i].is_parameter() && !is_frozen[i]) positions.push_back(i);
  }
  return positions;
}

void set_requires_grad(const ModuleContents& contents, bool requires_grad) {
  for (const ModuleContents::Item& item : contents.items) {
    if (item.is_parameter()) item.slot->requires_grad_(requires_grad);
  }
}

void clear_grads(const ModuleContents& contents) {
  for (const ModuleContents::Item& item : contents.items) {
    if (item.is_parameter()) item.slot->set_grad({});
  }
}

void replace_by_grads(const ModuleContents& contents) {
  const std::vector<Tensor> slopes = accumulated_gradients(contents);
  for (size_t i = 0; i < slopes.size(); ++i) *contents.items[i].slot = slopes[i];
}

}  // namespace lamina::internal
