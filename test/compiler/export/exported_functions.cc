#include "test/compiler/export/exported_functions.h"

std::vector<lamina::ExportedCpp> lamina::exported_functions() {
  constexpr DType kFloat64 = DType::kFloat64;
  const TraceOptions symbolic = {.mode = TraceMode::kSymbolic};
  const auto narrow_layer = [](DType dtype) {
    return make_fx(test::narrow_layer)(ones({35, 37}, dtype), ones({37, 37}, dtype));
  };
  return {
      export_cpp(make_fx(test::pose_jacobian)(ones({3}, kFloat64)), "pose_jacobian"),
      export_cpp(make_fx(test::layer_gradient, symbolic)(ones({30, 40}), arange(25)),
                 "robot::nets::layer_gradient", {.vector_bytes = 32}),
      export_cpp(make_fx(test::rolled_out)(ones({500}, kFloat64), ones({20}, kFloat64)),
                 "robot::rolled_out"),
      export_cpp(make_fx(test::careful)(ones({3}, kFloat64)), "robot::careful"),
      export_cpp(make_fx(test::factored)(eye(40, kFloat64)), "robot::factored"),
      export_cpp(make_fx(test::chain_jacobians)(ones({11}, kFloat64), ones({3}, kFloat64)),
                 "robot::chain_jacobians", {.vector_bytes = 32}),
      export_cpp(make_fx(test::noisy_walk)(ones({5}, kFloat64)), "robot::noisy_walk"),
      export_cpp(make_fx(test::filtered)(ones({6}, DType::kComplex128)), "robot::filtered"),
      export_cpp(make_fx(test::shot)(full({}, 0.4, kFloat64)), "robot::shot"),
      export_cpp(make_fx(test::fitted)(ones({2}, kFloat64)), "robot::fitted"),
      export_cpp(
          make_fx(test::saliency)(ones({2, 4, 9, 11}, kFloat64), ones({6, 2, 3, 2}, kFloat64)),
          "robot::saliency"),
      export_cpp(make_fx(test::counted)(ones({2}), tensor(0)), "robot::counted"),
      export_cpp(narrow_layer(DType::kFloat16), "robot::half_layer"),
      export_cpp(narrow_layer(DType::kBFloat16), "robot::brain_layer", {.vector_bytes = 32}),
  };
}
