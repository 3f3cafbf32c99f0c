#!/usr/bin/env bash
# Builds a plugin and its host, and runs them. Bazel would link the host with libm.
set -euo pipefail
ln -s "$PWD" "$TEST_TMPDIR/lamina"
g++ -std=c++20 -shared -fPIC -I"$TEST_TMPDIR" test/robustness/plugin.cc \
  compiler/codegen/llvm/*.cc core/base/*.cc -ldl -o "$TEST_TMPDIR/plugin.so"
gcc test/robustness/plugin_host.c -ldl -o "$TEST_TMPDIR/host"
"$TEST_TMPDIR/host" "$TEST_TMPDIR/plugin.so"
