#!/usr/bin/env bash
# Eigen's matrices and arrays refuse Tensor by name, whichever header comes first.
set -euo pipefail

compile() {
  printf '%s\n' "$1" "$2" 'class lamina::Tensor {};' "$3 x;" |
    "${CXX:-g++}" -std=c++20 -fsyntax-only -I. $(pkg-config --cflags eigen3) -x c++ - 2>&1
}

eigen='#include <Eigen/Core>' guard='#include "core/not_for_eigen.h"'
compile "$guard" "$eigen" 'Eigen::Matrix<double, 3, 1>'
[[ $(compile "$guard" "$eigen" 'Eigen::Matrix<lamina::Tensor, 3, 1>') == *'Use lamina::Real'* ]]
[[ $(compile "$eigen" "$guard" 'Eigen::Array<lamina::Tensor, -1, -1>') == *'Use lamina::Real'* ]]
