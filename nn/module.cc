#include "lamina/nn/module.h"

#include <set>

#include "lamina/core/types/host_state.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"

namespace lamina::internal {
namespace {

using Item = ModuleContents::Item;

constexpr const char* kLoad = "load_state_dict";

// One line of an error message, which lists at most 20 entries.
std::string listed(const char* title, const std::vector<std::string>& entries,
                   const char* separator) {
  constexpr size_t kShown = 20;
  std::string line;
  for (size_t i = 0; i < std::min(entries.size(), kShown); ++i) {
    line += (i == 0 ? text("\n  ", title, ": ") : std::string(separator)) + entries[i];
  }
  return entries.size() > kShown ? text(line, ", and ", entries.size() - kShown, " more") : line;
}

// Older checkpoints lack num_batches_tracked, and PyTorch loads them all the same.
bool may_be_absent(const Item& item) {
  return item.declared_buffer &&
         (item.name == "num_batches_tracked" || item.name.ends_with(".num_batches_tracked"));
}

// Empty if `given` can be loaded into the item.
std::string mismatch(const Item& item, const Tensor& given, bool assign) {
  const Tensor& own = *item.slot;
  if (!given.defined()) return item.name + " is undefined";
  if (given.shape() != own.shape() || (item.is_parameter() && !has_derivative(given.dtype())) ||
      (given.is_complex() && !own.is_complex())) {
    return text(item.name, " is ", given.type(), ", and the module's is ", own.type());
  }
  for (int64_t d = 0; d < own.dim() && !assign && !own.is_contiguous(); ++d) {
    if (own.strides()[d] == 0 && own.size(d) > 1) {
      return item.name + " is an expanded view in the module, which cannot be written";
    }
  }
  return {};
}

// requires_grad() has no answer inside a trace, where nothing is a leaf.
bool is_marked_leaf(const Tensor& x) {
  try {
    return x.requires_grad() && x.is_leaf();
  } catch (const Error&) {
    return false;
  }
}

// Rebinds each item to what `make` gives for it, unless that is undefined. Tied tensors stay tied,
// a leaf is replaced by a leaf, and nothing changes if `make` throws.
template <class Make>
void replace_items(const ModuleContents& contents, Make make) {
  const std::vector<size_t> first = contents.first_places();
  std::vector<Tensor> made(first.size());
  for (size_t i = 0; i < made.size(); ++i) {
    const Tensor& old = *contents.items[i].slot;
    if (!old.defined() || made[first[i]].defined()) continue;
    const bool leaf = is_marked_leaf(old);
    const Tensor value = make(i, leaf ? old.detach() : old);
    made[first[i]] = leaf && value.defined() ? value.requires_grad_() : value;
  }
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[first[i]].defined()) *contents.items[i].slot = made[first[i]];
  }
}

}  // namespace

nn::NamedTensors named_tensors(const ModuleContents& contents, bool parameters) {
  const std::vector<size_t> first = contents.first_places();
  nn::NamedTensors tensors;
  for (size_t i = 0; i < first.size(); ++i) {
    const Item& item = contents.items[i];
    if (item.slot->defined() && item.is_parameter() == parameters && first[i] == i) {
      tensors.emplace_back(item.name, *item.slot);
    }
  }
  return tensors;
}

nn::StateDict state_dict_of(const ModuleContents& contents) {
  nn::StateDict state;
  for (const Item& item : contents.items) {
    if (item.slot->defined() && !state.emplace(item.name, item.slot->detach()).second) {
      fail("state_dict: two tensors have the name \"", item.name, "\"");
    }
  }
  return state;
}

nn::IncompatibleKeys load_contents(const ModuleContents& contents, const nn::StateDict& state,
                                   const nn::LoadOptions& options) {
  nn::IncompatibleKeys keys;
  std::vector<std::string> mismatches;
  std::set<std::string_view> known;
  std::vector<Tensor> given(contents.items.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const Item& item = contents.items[i];
    if (!item.slot->defined()) continue;
    known.insert(item.name);
    const auto entry = state.find(item.name);
    if (entry == state.end()) {
      if (!may_be_absent(item)) keys.missing_keys.push_back(item.name);
    } else if (std::string why = mismatch(item, entry->second, options.assign); !why.empty()) {
      mismatches.push_back(std::move(why));
    } else {
      // A checkpoint that was converted as a whole has floating-point counters.
      const Tensor value = entry->second.detach();
      const bool alike = category(value.dtype()) == category(item.slot->dtype());
      given[i] = alike ? value : value.to(item.slot->dtype());
    }
  }
  for (const auto& entry : state) {
    if (!known.contains(entry.first)) keys.unexpected_keys.push_back(entry.first);
  }
  if (!mismatches.empty() ||
      (options.strict && !(keys.missing_keys.empty() && keys.unexpected_keys.empty()))) {
    fail(kLoad, ": the state does not fit the module, and nothing was loaded.",
         listed("Missing keys", keys.missing_keys, ", "),
         listed("Unexpected keys", keys.unexpected_keys, ", "),
         listed("Mismatched keys", mismatches, "; "));
  }

  if (options.assign) {
    replace_items(contents, [&](size_t i, const Tensor&) { return given[i]; });
    ++module_epoch;
    return keys;
  }
  // Clone any value that aliases the module's own memory, as after renaming keys, before any write.
  std::set<const void*> written;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].defined()) written.insert(Footprint(*contents.items[i].slot).space);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    given[i] = given[i].to(contents.items[i].slot->options());
    if (written.contains(Footprint(given[i]).space)) given[i] = given[i].clone();
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].defined()) contents.items[i].slot->copy_(given[i]);
  }
  return keys;
}

void convert_contents(const ModuleContents& contents, const TensorOptions& options) {
  if (options.dtype && !is_floating_point(*options.dtype)) {
    fail("nn::to: the dtype must be floating point, and is ", *options.dtype);
  }
  replace_items(contents, [&](size_t, const Tensor& x) {
    DType dtype = has_derivative(x.dtype()) ? options.dtype.value_or(x.dtype()) : x.dtype();
    if (x.is_complex()) dtype = complex_dtype(dtype);
    const Device device = options.device.value_or(x.device());
    return dtype == x.dtype() && device == x.device() ? Tensor() : x.to({dtype, device});
  });
  ++module_epoch;
}

void set_modes(const ModuleContents& contents, bool training) {
  ++host_state_uses;
  bool changed = false;
  for (bool* mode : contents.modes) changed |= std::exchange(*mode, training) != training;
  if (changed) ++module_epoch;
}

void clone_contents(const ModuleContents& contents) {
  replace_items(contents, [](size_t, const Tensor& x) { return x.clone(); });
}

TensorList stack_leaves(const std::vector<TensorList>& modules) {
  if (modules.empty()) fail("stack_modules: there are no modules");
  TensorList stacked;
  for (size_t i = 0; i < modules[0].size(); ++i) {
    // Tensors that are tied in every module stay tied.
    const auto is_tied = [&](size_t earlier) {
      return std::all_of(modules.begin(), modules.end(), [&](const TensorList& leaves) {
        return same_handle(leaves[earlier], leaves[i]);
      });
    };
    size_t first = 0;
    while (!is_tied(first)) ++first;
    if (first < i) {
      stacked.push_back(stacked[first]);
      continue;
    }
    std::vector<Tensor> parts;
    for (const TensorList& leaves : modules) {
      if (leaves[i].type() != modules[0][i].type()) {
        fail("stack_modules: module ", parts.size(), " has ", leaves[i].type(),
             " where module 0 has ", modules[0][i].type());
      }
      parts.push_back(is_marked_leaf(leaves[i]) ? leaves[i].detach() : leaves[i]);
    }
    stacked.push_back(stack(parts));
    if (is_marked_leaf(modules[0][i])) stacked.back().requires_grad_();
  }
  return stacked;
}

std::vector<TensorList> unstack_leaves(Tensors stacked) {
  if (stacked.empty()) fail("unstack_modules: the module has no tensors");
  for (const Tensor& x : stacked) {
    if (x.dim() == 0 || x.size(0) != stacked[0].size(0)) {
      fail("unstack_modules: the module is no ensemble, since ", stacked[0].type(), " and ",
           x.type(), " do not share a first size");
    }
  }
  std::vector<TensorList> modules(stacked[0].size(0), TensorList(stacked.begin(), stacked.end()));
  for (size_t k = 0; k < modules.size(); ++k) {
    ModuleContents contents;
    for (const Tensor& leaf : modules[k]) contents.add({}, leaf, false);
    replace_items(contents, [&](size_t, const Tensor& x) { return x[k].clone(); });
  }
  return modules;
}

}  // namespace lamina::internal
