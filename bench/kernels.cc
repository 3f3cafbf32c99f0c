// Matrix products and convolutions of many shapes, in float32. The counter is operations a second.
#include <benchmark/benchmark.h>

#include <string>

#include "absl/strings/str_format.h"
#include "lamina/lamina.h"

namespace lamina {
namespace {

template <class Run>
void measure(benchmark::State& state, int64_t multiplications, Run run) {
  for (auto _ : state) benchmark::DoNotOptimize(run());
  state.counters["flops"] = {2.0 * static_cast<double>(multiplications),
                             benchmark::Counter::kIsIterationInvariantRate};
}

template <class Body>
void add(const std::string& name, Body body) {
  benchmark::RegisterBenchmark(name.c_str(), body)->Unit(benchmark::kMicrosecond)->UseRealTime();
}

// `count` products of [m, k] by [k, n]. A T in `layout` says that the factor is a transpose.
void add_product(int64_t count, int64_t m, int64_t k, int64_t n, const char* layout) {
  add(absl::StrFormat("matmul/%d/%dx%dx%d/%s", count, m, k, n, layout),
      [=](benchmark::State& state) {
        const Tensor a = layout[0] == 'T' ? rand({count, k, m}).mT() : rand({count, m, k});
        const Tensor b = layout[1] == 'T' ? rand({count, n, k}).mT() : rand({count, k, n});
        measure(state, count * m * k * n, [&] { return matmul(a, b); });
      });
}

struct Layer {
  int64_t examples, inputs, outputs, side, taps, stride, groups;
};

void add_convolution(const Layer& layer) {
  for (const std::string part : {"output", "input", "weight"}) {
    add(absl::StrFormat("conv/%d/%dto%d/side%d/taps%d/stride%d/groups%d/%s", layer.examples,
                        layer.inputs, layer.outputs, layer.side, layer.taps, layer.stride,
                        layer.groups, part),
        [=](benchmark::State& state) {
          const Tensor x = rand({layer.examples, layer.inputs, layer.side, layer.side});
          const Tensor w =
              rand({layer.outputs, layer.inputs / layer.groups, layer.taps, layer.taps});
          const ConvOptions options = {
              .stride = layer.stride, .padding = layer.taps / 2, .groups = layer.groups};
          const auto of = [&](const Tensor& changed) {
            return part == "weight" ? conv2d(x, changed, {}, options)
                                    : conv2d(changed, w, {}, options);
          };
          const auto forward = vjp(of, part == "weight" ? w : x);
          const Tensor y = std::get<0>(forward);
          measure(state, y.numel() * w[0].numel(),
                  [&] { return part == "output" ? of(x) : std::get<1>(forward)(y); });
        });
  }
}

void add_benchmarks() {
  add_product(1, 1024, 1024, 1024, "NN");
  for (const char* layout : {"NN", "NT", "TN"}) add_product(1, 512, 256, 1024, layout);
  add_product(16, 128, 64, 128, "NT");
  add_product(1, 10000, 8, 32, "NN");
  add_product(1, 10000, 32, 8, "NT");
  add_product(1, 8, 10000, 32, "TN");
  add_product(1, 32, 10000, 8, "TN");
  add_product(1, 1, 1024, 1024, "NN");
  add_product(1, 8, 1024, 1024, "NT");
  add_product(64, 128, 1, 128, "NN");
  add_product(1000, 6, 6, 6, "NN");

  add_convolution({16, 32, 32, 32, 3, 1, 1});
  add_convolution({4, 64, 64, 56, 3, 1, 1});
  add_convolution({4, 256, 256, 14, 3, 1, 1});
  add_convolution({4, 512, 512, 7, 3, 1, 1});
  add_convolution({32, 128, 128, 4, 3, 1, 1});
  add_convolution({4, 64, 128, 56, 3, 2, 1});
  add_convolution({4, 3, 64, 112, 7, 2, 1});
  add_convolution({4, 256, 64, 28, 1, 1, 1});
  add_convolution({32, 1, 16, 28, 5, 1, 1});
  add_convolution({4, 96, 96, 28, 3, 1, 96});
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
  lamina::add_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
