// Bundle adjustment: reprojection errors, and their Jacobian in compressed rows.
#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)

// A rotation, a centre, a focal length, a principal point and two terms of radial distortion.
constexpr int64_t kCamera = 11;
// A camera, a point and a weight.
constexpr int64_t kBlock = kCamera + 3 + 1;

// By Rodrigues' formula, or at no angle, by its limit.
Tensor rotated(const Tensor& rotation, const Tensor& point) {
  const Tensor squared = sum(square(rotation));
  const Tensor angle = sqrt(squared);
  const Tensor axis = rotation * (1 / angle);
  const Tensor turned = point * cos(angle) + cross(axis, point) * sin(angle) +
                        axis * (sum(axis * point) * (1 - cos(angle)));
  return where(squared != 0, turned, point + cross(rotation, point));
}

Tensor reprojection_error(const Tensor& camera, const Tensor& point, const Tensor& weight,
                          const Tensor& feature) {
  const Tensor seen = rotated(camera.slice(0, 0, 3), point - camera.slice(0, 3, 6));
  const Tensor uv = seen.slice(0, 0, 2) / seen[2];
  const Tensor r2 = sum(square(uv));
  return weight * (uv * (1 + r2 * (camera[9] + camera[10] * r2)) * camera[6] +
                   camera.slice(0, 7, 9) - feature);
}

Tensor weight_error(const Tensor& weight) { return 1 - weight * weight; }

struct Problem {
  explicit Problem(const Tensors& a)
      : cameras(a[0]),
        points(a[1]),
        weights(a[2]),
        features(a[3]),
        camera_of(a[4]),
        point_of(a[5]) {}

  // Maps a function of one observation over all of them.
  template <class F>
  Tensor each(F f) const {
    return vmap(f)(cameras[camera_of], points[point_of], weights, features);
  }

  Tensor cameras, points, weights, features, camera_of, point_of;
};

Tensors errors(const Tensors& arguments) {
  const Problem p(arguments);
  return {p.each(reprojection_error), weight_error(p.weights)};
}

// Where each row starts, and the entries' columns and values. The weights' rows come last.
Tensors jacobian(const Tensors& arguments) {
  const Problem p(arguments);
  const Tensor blocks = p.each(
      [](const Tensor& camera, const Tensor& point, const Tensor& weight, const Tensor& feature) {
        const auto [by_camera, by_point, by_weight] =
            jacrev<0, 1, 2>(reprojection_error)(camera, point, weight, feature);
        return cat({by_camera, by_point, by_weight.unsqueeze(1)}, 1);
      });
  const SymInt count = p.weights.size(0);
  const SymInt first_point = p.cameras.numel();
  const Tensor weight_columns = first_point + p.points.numel() + arange(count);
  const Tensor columns =
      cat({kCamera * p.camera_of.unsqueeze(1) + arange(kCamera),
           first_point + 3 * p.point_of.unsqueeze(1) + arange(3), weight_columns.unsqueeze(1)},
          1);
  const Tensor row = arange(3 * count + 1);
  return {where(row < 2 * count, kBlock * row, (kBlock - 1) * 2 * count + row).to(DType::kInt32),
          cat({columns.to(DType::kInt32).unsqueeze(1).expand({-1, 2, -1}).flatten(),
               weight_columns.to(DType::kInt32)}),
          cat({blocks.flatten(), vmap(grad(weight_error))(p.weights)})};
}

}  // namespace

// The suite gives one camera, point and observation, each to be repeated. It checks only the ends
// of the results, which are computed in full all the same.
Task ba(const std::string& function, const Input& input) {
  const int64_t cameras = input.count("/n");
  const int64_t points = input.count("/m");
  const int64_t count = input.count("/p");
  const Tensors arguments = {input.numbers("/cam", {kCamera}).repeat({cameras, 1}),
                             input.numbers("/x", {3}).repeat({points, 1}),
                             input.numbers("/w", {}).repeat({count}),
                             input.numbers("/feat", {2}).repeat({count, 1}),
                             remainder(arange(count), cameras),
                             remainder(arange(count), points)};
  if (function == "objective") {
    return {arguments, errors, [](const Tensors& y) {
              return Output{{"/reproj_error/elements", y[0][0]},
                            {"/reproj_error/repeated", tensor(y[0].size(0))},
                            {"/w_err/element", y[1][0]},
                            {"/w_err/repeated", tensor(y[1].size(0))}};
            }};
  }
  return {arguments, jacobian, [](const Tensors& y) {
            const auto ends = [](const Tensor& x) {
              return cat({x.slice(0, 0, 2 * kBlock), x.slice(0, -1)});
            };
            return Output{{"/rows", ends(y[0])}, {"/cols", ends(y[1])}, {"/vals", ends(y[2])}};
          }};
}

}  // namespace gradbench
