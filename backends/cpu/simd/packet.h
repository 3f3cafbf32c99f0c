// Eigen's packets: the vectors of whichever instruction set this unit is built for. Arithmetic,
// comparisons and `?:` work on them as they do on single elements, so one function serves both.
#pragma once

#include <cstdint>
#include <type_traits>

#define EIGEN_FAST_MATH 0  // Or sqrt would be approximate.
#define EIGEN_NO_IO        // <iostream> has a static initialiser, which would run on every CPU.

#if defined(__GNUC__) && !defined(__clang__)
// A vector type as a template argument, and GCC 12's own AVX-512 headers, set these off.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <Eigen/Core>

#ifndef LAMINA_INSTRUCTION_SET
#define LAMINA_INSTRUCTION_SET baseline
#endif

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

namespace eigen = Eigen::internal;

// The widest.
template <class T>
using Packet = typename eigen::packet_traits<T>::type;

template <class P>
using Element = typename eigen::unpacket_traits<P>::type;

template <class P>
inline constexpr int64_t kLanes = sizeof(P) / sizeof(Element<P>);

// The next narrower packet, and in the end a single element.
template <class P>
using Narrower =
    std::conditional_t<(sizeof(P) > 16), typename eigen::unpacket_traits<P>::half, Element<P>>;

template <class P>
P load(const Element<P>* from) {
  return eigen::ploadu<P>(from);
}

template <class P>
void store(Element<P>* to, P value) {
  eigen::pstoreu(to, value);
}

template <class P>
P splat(double value) {
  return eigen::pset1<P>(static_cast<Element<P>>(value));
}

template <class P>
P broadcast(const Element<P>* from) {
  return eigen::pset1<P>(*from);
}

// The magnitude of `a` with the sign of `b`.
template <class P>
P with_sign(P a, P b) {
  return eigen::por(eigen::pabs(a), eigen::pand(b, splat<P>(-0.0)));
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
