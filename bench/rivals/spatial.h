// Rigid-body dynamics on tensors, from the textbook.
#pragma once

#include <vector>

#include "lamina/lamina.h"

namespace lamina {

inline constexpr DType kDouble = DType::kFloat64;

// Spatial vectors are [linear; angular], as in Pinocchio.
struct Joint {
  int parent;
  bool revolute;
  Tensor S, R, p, I;
};
struct Pose {
  Tensor R, p;
};
using Robot = std::vector<Joint>;

inline Tensor lin(const Tensor& m) { return m.slice(0, 0, 3); }

inline Tensor ang(const Tensor& m) { return m.slice(0, 3, 6); }

inline Tensor skew(const Tensor& w) {
  const Tensor z = zeros_like(w[0]);
  return stack({z, -w[2], w[1], w[2], z, -w[0], -w[1], w[0], z}).view({3, 3});
}

inline Pose pose(const Joint& j, const Tensor& q) {
  if (!j.revolute) return {j.R, j.p + mv(j.R, lin(j.S)) * q};
  const Tensor K = skew(ang(j.S));
  return {mm(j.R, eye(3, kDouble) + sin(q) * K + (1 - cos(q)) * mm(K, K)), j.p};
}

inline Tensor to_child(const Pose& X, const Tensor& m) {
  return cat({mv(X.R.t(), lin(m) - cross(X.p, ang(m))), mv(X.R.t(), ang(m))});
}

inline Tensor to_parent(const Pose& X, const Tensor& f) {
  const Tensor l = mv(X.R, lin(f));
  return cat({l, mv(X.R, ang(f)) + cross(X.p, l)});
}

inline Tensor inertia_to_parent(const Pose& X, const Tensor& I) {
  const Tensor F = cat({cat({X.R, zeros({3, 3}, kDouble)}, 1), cat({mm(skew(X.p), X.R), X.R}, 1)});
  return mm(mm(F, I), F.t());
}

inline Tensor cross_motion(const Tensor& v, const Tensor& m) {
  return cat({cross(ang(v), lin(m)) + cross(lin(v), ang(m)), cross(ang(v), ang(m))});
}

inline Tensor cross_force(const Tensor& v, const Tensor& f) {
  return cat({cross(ang(v), lin(f)), cross(ang(v), ang(f)) + cross(lin(v), lin(f))});
}

inline Tensor gravity() { return tensor({0.0, 0.0, 9.81, 0.0, 0.0, 0.0}, kDouble); }

inline Tensor rnea(const Robot& joints, const Tensor& q, const Tensor& qd, const Tensor& qdd) {
  const auto n = static_cast<int>(joints.size());
  std::vector<Pose> X(n);
  std::vector<Tensor> v(n), a(n), f(n), tau(n);
  for (int i = 0; i < n; ++i) {
    const Joint& j = joints[i];
    const Tensor vj = j.S * qd[i];
    X[i] = pose(j, q[i]);
    v[i] = j.parent < 0 ? vj : to_child(X[i], v[j.parent]) + vj;
    a[i] = to_child(X[i], j.parent < 0 ? gravity() : a[j.parent]) + j.S * qdd[i] +
           cross_motion(v[i], vj);
    f[i] = mv(j.I, a[i]) + cross_force(v[i], mv(j.I, v[i]));
  }
  for (int i = n - 1; i >= 0; --i) {
    tau[i] = dot(joints[i].S, f[i]);
    if (const int p = joints[i].parent; p >= 0) f[p] = f[p] + to_parent(X[i], f[i]);
  }
  return stack(tau);
}

inline Tensor aba(const Robot& joints, const Tensor& q, const Tensor& qd, const Tensor& tau) {
  const auto n = static_cast<int>(joints.size());
  std::vector<Pose> X(n);
  std::vector<Tensor> v(n), c(n), I(n), b(n), U(n), d(n), u(n), a(n), qdd(n);
  for (int i = 0; i < n; ++i) {
    const Joint& j = joints[i];
    const Tensor vj = j.S * qd[i];
    X[i] = pose(j, q[i]);
    v[i] = j.parent < 0 ? vj : to_child(X[i], v[j.parent]) + vj;
    c[i] = cross_motion(v[i], vj);
    I[i] = j.I;
    b[i] = cross_force(v[i], mv(j.I, v[i]));
  }
  for (int i = n - 1; i >= 0; --i) {
    const Joint& j = joints[i];
    U[i] = mv(I[i], j.S);
    d[i] = dot(j.S, U[i]);
    u[i] = tau[i] - dot(j.S, b[i]);
    if (j.parent < 0) continue;
    const Tensor Ia = I[i] - outer(U[i], U[i] / d[i]);
    I[j.parent] = I[j.parent] + inertia_to_parent(X[i], Ia);
    b[j.parent] = b[j.parent] + to_parent(X[i], b[i] + mv(Ia, c[i]) + U[i] * (u[i] / d[i]));
  }
  for (int i = 0; i < n; ++i) {
    const Joint& j = joints[i];
    const Tensor ai = to_child(X[i], j.parent < 0 ? gravity() : a[j.parent]) + c[i];
    qdd[i] = (u[i] - dot(U[i], ai)) / d[i];
    a[i] = ai + j.S * qdd[i];
  }
  return stack(qdd);
}

}  // namespace lamina
