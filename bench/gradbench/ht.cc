// Hand tracking: the distances from measured points to a skinned mesh, and their Jacobian.
#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)

// A global rotation and translation, and four angles for each finger.
constexpr int64_t kAngles = 26;
constexpr int64_t kBones = 22;

struct Skeleton {
  // Of each bone: an earlier one, or -1.
  std::vector<int64_t> parents;
  bool mirrored;
};

// The order of the arguments.
enum Argument : uint8_t {
  kTheta,
  kUs,
  kPoints,
  kMatches,
  kTriangles,
  kRelatives,
  kInverses,
  kVertices,
  kWeights
};

Tensor matrices(const std::vector<Tensors>& rows) {
  Tensors stacked;
  for (const Tensors& row : rows) stacked.push_back(stack(row, -1));
  return stack(stacked, -2);
}

// Each bone turns about x, and the first of a finger then about z. A finger's tip does not turn.
Tensor joint_rotations(const Tensor& theta) {
  const Tensor fingers = theta.slice(0, 6).view({5, 4});
  const auto by_bone = [](const Tensor& angles) {
    return pad(pad(angles, {0, 4 - angles.size(1)}).flatten(), {2, 0});
  };
  const Tensor x = by_bone(cat({fingers.slice(1, 0, 1), fingers.slice(1, 2)}, 1));
  const Tensor z = by_bone(fingers.slice(1, 1, 2));
  const Tensor zero = zeros_like(x);
  return matrices({{cos(z), -sin(z) * cos(x), sin(z) * sin(x), zero},
                   {sin(z), cos(z) * cos(x), -cos(z) * sin(x), zero},
                   {zero, sin(x), cos(x), zero},
                   {zero, zero, zero, ones_like(x)}});
}

Tensor rotation_matrix(const Tensor& rotation) {
  const Tensor angle = sqrt(sum(square(rotation)));
  const Tensor axis = rotation / angle;
  const Tensor identity = eye(3, rotation.options());
  const Tensor turn = cos(angle) * identity + (1 - cos(angle)) * outer(axis, axis) +
                      sin(angle) * cross(identity, axis.expand({3, 3}), 1);
  return where(angle < 1e-4, identity, turn);
}

Tensor vertex_positions(const Tensor& theta, const Tensors& a, const Skeleton& skeleton) {
  Tensors bones = unbind(matmul(a[kRelatives], joint_rotations(theta)));
  for (size_t i = 0; i < bones.size(); ++i) {
    if (skeleton.parents[i] >= 0) bones[i] = matmul(bones[skeleton.parents[i]], bones[i]);
  }
  const Tensor transforms = matmul(stack(bones), a[kInverses]).slice(1, 0, 3);
  const Tensor weighted = (a[kWeights].unsqueeze(2) * a[kVertices].unsqueeze(1)).flatten(1);
  const Tensor mirror = tensor({skeleton.mirrored ? -1.0 : 1.0, 1.0, 1.0}, theta.options());
  const Tensor turned =
      matmul(rotation_matrix(theta.slice(0, 0, 3)) * mirror, transforms.transpose(0, 1).flatten(1));
  return matmul(turned, weighted.t()).t() + theta.slice(0, 3, 6);
}

// With no `us`, a point is matched to a vertex, and else to a place in a triangle.
Tensor residuals(const Tensor& theta, const Tensor& us, const Tensors& a,
                 const Skeleton& skeleton) {
  const Tensor positions = vertex_positions(theta, a, skeleton);
  if (us.numel() == 0) return (a[kPoints] - positions[a[kMatches]]).flatten();
  const Tensor shares = cat({us, 1 - sum(us, 1, true)}, 1);
  return (a[kPoints] - sum(shares.unsqueeze(2) * positions[a[kTriangles][a[kMatches]]], 1))
      .flatten();
}

}  // namespace

Task ht(const std::string& function, const Input& input) {
  const std::string model = "/data/model";
  const auto indices = [&](const std::string& path, const Dims& shape) {
    return input.numbers(path, shape).to(DType::kInt64);
  };
  const Skeleton skeleton = {indices(model + "/parents", {kBones}).to_vector<int64_t>(),
                             input.flag(model + "/is_mirrored")};
  for (int64_t i = 0; i < kBones; ++i) {
    if (skeleton.parents[i] >= i) throw Error("a bone's parent must come before it");
  }
  const Tensor points = input.numbers("/data/points", {-1, 3});
  const Tensor vertices = input.numbers(model + "/base_positions", {-1, 4});
  const Tensors arguments = {input.numbers("/theta", {kAngles}),
                             input.numbers("/us", {-1, 2}),
                             points,
                             indices("/data/correspondences", {points.size(0)}),
                             indices(model + "/triangles", {-1, 3}),
                             input.numbers(model + "/base_relatives", {kBones, 4, 4}),
                             input.numbers(model + "/inverse_base_absolutes", {kBones, 4, 4}),
                             vertices,
                             input.numbers(model + "/weights", {vertices.size(0), kBones})};
  if (function == "objective") {
    return {arguments,
            [=](const Tensors& a) { return Tensors{residuals(a[kTheta], a[kUs], a, skeleton)}; }};
  }
  // A point depends on its own pair of `us` alone, so two columns serve for all the pairs.
  return {arguments, [=](const Tensors& a) {
            const int64_t shifts = a[kUs].numel() == 0 ? 0 : 2;
            const auto moved = [&](const Tensor& z) {
              return residuals(z.slice(0, shifts),
                               shifts == 0 ? a[kUs] : a[kUs] + z.slice(0, 0, shifts), a, skeleton);
            };
            return Tensors{jacfwd(moved)(pad(a[kTheta], {shifts, 0}))};
          }};
}

}  // namespace gradbench
