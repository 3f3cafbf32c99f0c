// A quadrotor's dynamics, as templated Eigen code that knows nothing of Lamina.
#pragma once

#include <cmath>

#include <Eigen/Geometry>

namespace examples {

// The state is the position, the velocity, the roll, pitch and yaw, and the body's angular
// velocity. The control is each rotor's thrust beyond what hovering takes, in newtons.
inline constexpr int kStates = 12;
inline constexpr int kControls = 4;
// In seconds.
inline constexpr double kTimeStep = 0.04;

template <class T>
using State = Eigen::Matrix<T, kStates, 1>;
template <class T>
using Control = Eigen::Matrix<T, kControls, 1>;

template <class T>
State<T> rates(const State<T>& x, const Control<T>& u) {
  using std::cos, std::sin;
  using Vector = Eigen::Matrix<T, 3, 1>;
  constexpr double kMass = 0.8, kGravity = 9.81, kArm = 0.17, kTorquePerThrust = 0.02, kDrag = 0.1;
  const Vector inertia(T(0.005), T(0.005), T(0.009));
  const Vector velocity = x.template segment<3>(3), spin = x.template tail<3>();
  const T sin_roll = sin(x[6]), cos_roll = cos(x[6]), sin_pitch = sin(x[7]), cos_pitch = cos(x[7]);
  const T sin_yaw = sin(x[8]), cos_yaw = cos(x[8]);

  const Vector up(cos_yaw * sin_pitch * cos_roll + sin_yaw * sin_roll,
                  sin_yaw * sin_pitch * cos_roll - cos_yaw * sin_roll, cos_pitch * cos_roll);
  Vector acceleration = up * T(kGravity + u.sum() / kMass) - velocity * T(kDrag);
  acceleration.z() -= kGravity;

  const T yaw_rate = (sin_roll * spin.y() + cos_roll * spin.z()) / cos_pitch;
  const Vector turning(spin.x() + sin_pitch * yaw_rate, cos_roll * spin.y() - sin_roll * spin.z(),
                       yaw_rate);
  const Vector torque(kArm * (u[1] - u[3]), kArm * (u[2] - u[0]),
                      kTorquePerThrust * (u[0] - u[1] + u[2] - u[3]));
  State<T> change;
  change << velocity, acceleration, turning,
      (torque - spin.cross(Vector(inertia.cwiseProduct(spin)))).cwiseQuotient(inertia);
  return change;
}

// One step of the midpoint method.
template <class T>
State<T> next_state(const State<T>& x, const Control<T>& u) {
  const State<T> middle = x + rates(x, u) * T(kTimeStep / 2);
  return x + rates(middle, u) * T(kTimeStep);
}

}  // namespace examples
