#include "test/attention/exported_functions.h"

std::vector<lamina::ExportedCpp> lamina::exported_functions() {
  const auto traced = make_fx(test::attention_gradient,
                              {.mode = TraceMode::kSymbolic})(ones({70, 4}, DType::kFloat64));
  return {export_cpp(traced, "exported::attention_gradient")};
}
