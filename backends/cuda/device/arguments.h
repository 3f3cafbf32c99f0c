// What the host passes to each kernel. Both g++ and NVRTC compile this, so it has no includes.
// Strides and offsets count elements.
#pragma once

namespace lamina::internal::gpu::device {

using Int = long long;

constexpr int kMostThreads = 256;
// Counted after dims of size 1 are dropped, and adjacent dims are merged where strides allow.
constexpr int kMostAxes = 24;

// The points of a shape in row-major order, and where each is in some arrays.
template <int kArrays>
struct LoopNest {
  Int count;
  int rank;
  // Innermost first.
  struct Axis {
    Int size;
    Int strides[kArrays];
  } axes[kMostAxes];
};

#define LAMINA_KERNEL_ARGUMENTS(name, header) \
  static constexpr const char* kName = #name; \
  static constexpr const char* kHeader = header

// The output is the first array.
struct MapArguments {
  LAMINA_KERNEL_ARGUMENTS(MapArguments, "map.cuh");
  static constexpr int kElementsPerThread = 4;
  LoopNest<4> nest;
  void* out;
  // With no data, it is a number, as the bits of the type that it is computed in.
  struct Input {
    const void* data;
    unsigned long long bits;
  } inputs[3];
  void* fault;
};

// Each output is reduced in `parts` chunks of up to `span` elements, by `lanes` threads each.
struct ReduceArguments {
  LAMINA_KERNEL_ARGUMENTS(ReduceArguments, "reduce.cuh");
  LoopNest<1> kept;
  LoopNest<1> reduced;
  const void* in;
  // With several parts, it holds [kept, parts] partial results, which another pass reads.
  void* out;
  bool reads_totals;
  Int parts;
  Int span;
  int lanes;
  // Whether neighbouring threads share an output, rather than have neighbouring ones.
  bool lanes_adjoin;
};

// Contiguous arrays of [outer, length, inner], each line of which is cut into `chunks` of `span`.
struct ScanArguments {
  LAMINA_KERNEL_ARGUMENTS(ScanArguments, "scan.cuh");
  const void* terms;
  const void* factors;
  void* out;
  // [outer, chunks, inner]
  void* totals;
  Int outer;
  Int length;
  Int inner;
  Int chunks;
  Int span;
  bool reverse;
};

// The arrays are the output, the values that are looked for, and the table.
struct LookupArguments {
  LAMINA_KERNEL_ARGUMENTS(LookupArguments, "index.cuh");
  LoopNest<3> nest;
  void* out;
  const void* keys;
  const void* table;
  // Of the dim that is searched or indexed.
  Int size;
  Int stride;
  void* fault;
};

// Updates that go to the same place differ only in the dims of `keyed`. The arrays of both loop
// nests are the output, the updates and the index.
struct ScatterArguments {
  LAMINA_KERNEL_ARGUMENTS(ScatterArguments, "index.cuh");
  // For add_by_search: one for each bit of a word.
  static constexpr int kIndicesPerThread = 32;
  LoopNest<3> keyed;
  LoopNest<3> free;
  void* out;
  const void* updates;
  // If null, the loop nests alone say where each update goes.
  const void* index;
  Int size;
  Int stride;
  // For each point of `keyed`: its offset in the output, or `nowhere`, and that in the updates.
  void* targets;
  void* sources;
  Int nowhere;
  void* fault;
};

// From contiguous keys [lines, length], finds the first `count` positions of each line's argsort.
struct RankArguments {
  LAMINA_KERNEL_ARGUMENTS(RankArguments, "index.cuh");
  const void* keys;
  void* out;
  Int lines;
  Int length;
  Int count;
};

// The loop nest's arrays are the output, `a` and `b`.
struct ProductArguments {
  LAMINA_KERNEL_ARGUMENTS(ProductArguments, "products.cuh");
  LoopNest<3> nest;
  void* out;
  const void* a;
  const void* b;
  Int inner;
  Int a_stride;
  Int b_stride;
};

// Contiguous tensors, named as in ops/nn/primitives.h.
struct ConvArguments {
  LAMINA_KERNEL_ARGUMENTS(ConvArguments, "products.cuh");
  void* x;
  void* w;
  void* y;
  Int images;
  Int groups;
  // In each group.
  Int inputs;
  Int outputs;
  struct Axis {
    Int x;
    Int w;
    Int y;
    Int stride;
    Int padding;
    Int dilation;
  } rows, columns;
};

// A contiguous stack of column-major float64 matrices. Each kernel defines the other fields.
struct MatrixArguments {
  LAMINA_KERNEL_ARGUMENTS(MatrixArguments, "matrices.cuh");
  static constexpr int kMostDirections = 6;
  void* matrices;
  Int count;
  Int rows;
  Int columns;
  const void* first;
  const void* second;
  void* out;
  int directions;
};

// Contiguous keys [draws, 2] give the contiguous [draws, count].
struct RandomArguments {
  LAMINA_KERNEL_ARGUMENTS(RandomArguments, "random.cuh");
  const void* keys;
  void* out;
  Int draws;
  Int count;
  // For integers and chances, as in RandomAttributes.
  Int low;
  Int range;
  // For uniform numbers: the bits of the output's significand.
  int digits;
};

#undef LAMINA_KERNEL_ARGUMENTS

}  // namespace lamina::internal::gpu::device
