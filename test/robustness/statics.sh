#!/usr/bin/env bash
# statics.sh ARCHIVE...: fails if Lamina has a static that is initialised under the C++ runtime's
# lock, which a fork can leave held. Those of one thread have no lock. See lasting() in core/base/fork.h.
set -euo pipefail
symbols=$(nm --format=sysv --demangle "$@" 2>/dev/null)
# It has these, so the search below is of the right files and in the right words.
grep -E '^guard variable for lamina::.*\| *TLS\|' <<<"$symbols" >/dev/null
! grep -E '^guard variable for lamina::.*\| *OBJECT\|' <<<"$symbols"
