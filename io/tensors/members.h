// What loading from a .npz file and from safetensors have in common: the choice of members.
#pragma once

#include <map>
#include <set>
#include <string>

#include "lamina/io/files/errors.h"
#include "lamina/io/io.h"
#include "lamina/io/tensors/elements.h"

namespace lamina::internal::stored {

using NamedTensors = std::map<std::string, Tensor>;
using Members = std::map<std::string, io::Member>;

// The keys that `names` asks for. Throws if one is not there.
template <class Entry>
std::set<std::string> chosen(const std::map<std::string, Entry>& entries, const io::Names& names) {
  std::set<std::string> keys;
  if (!names.list()) {
    for (const auto& entry : entries) keys.insert(keys.end(), entry.first);
    return keys;
  }
  for (const std::string& name : *names.list()) {
    if (!entries.contains(name)) fail("none of its ", entries.size(), " members is ", shown(name));
    keys.insert(name);
  }
  return keys;
}

// What `read` gives. A member that no dtype holds is undefined, unless it was asked for by name.
template <class Read>
Tensor load_member(const std::string& name, const io::Names& names, Read read) {
  const auto attempt = [&]() -> Tensor {
    try {
      return read();
    } catch (const NoDTypeError&) {
      if (names.list()) throw;
      return {};
    }
  };
  return within(attempt, "the member ", shown(name));
}

}  // namespace lamina::internal::stored
