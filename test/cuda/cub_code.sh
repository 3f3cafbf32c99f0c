#!/usr/bin/env bash
# cub_code.sh NVCC OBJECT: checks that the object has machine code for each device from sm_80 on that
# nvcc knows. Code for sm_X0 serves all of its generation, and names its target in a note.
set -euo pipefail
codes=$("$1" --list-gpu-code)
[[ $codes == *sm_120* ]]
for code in $codes; do
  generation=$((${code#sm_} / 10))
  ((generation < 8)) || grep -qa -- "-arch sm_${generation}0 " "$2" ||
    { echo "there is no machine code for $code" && exit 1; }
done
