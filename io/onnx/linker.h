// From the messages of a file to a program: names become slots, ops are looked up, and calls of the
// model's own functions are expanded. No tensor's elements are read.
#pragma once

#include <set>

#include "lamina/io/onnx.h"
#include "lamina/io/onnx/program.h"
#include "lamina/io/onnx/proto.h"

namespace lamina::internal::onnx {

struct Linked {
  // It can run only if the summary lists nothing as unsupported, and once the tensors are loaded.
  Program program;
  io::OnnxSummary summary;
  // The tensors to load, and their slots. The first are the main graph's initializers.
  std::vector<const proto::Tensor*> tensors;
  std::vector<Slot> tensor_slots;
  size_t initializer_count = 0;
  // The slots that some op takes as a setting: see Op::settings.
  std::set<Slot> settings;
};

// Throws if the model is not sound. `floats` is OnnxOptions::dtype.
Linked link(const proto::Model& model, std::optional<DType> floats);

}  // namespace lamina::internal::onnx
