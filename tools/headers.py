"""Which headers a user's code can see."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = re.compile(r'^#include "lamina/(.*)"', re.MULTILINE)

# What the docs tell users of the CPU library to include.
ENTRY_POINTS = [
    "io/dlpack.h",
    "io/eigen.h",
    "io/io.h",
    "io/onnx.h",
    "lamina.h",
    "nn/nn.h",
    "real/real.h",
    "solvers/solvers.h",
    "sparse/sparse.h",
]
# Those of the targets that `./dev package` leaves out.
OPTIONAL_ENTRY_POINTS = [
    "backends/cuda/cuda.h",
    "distributed/distributed.h",
]


def reachable(entry_points: list[str]) -> list[str]:
    """These headers and all that they include, as paths from the root."""
    found: set[str] = set()
    waiting = list(entry_points)
    while waiting:
        header = waiting.pop()
        if header not in found:
            found.add(header)
            waiting += INCLUDE.findall((ROOT / header).read_text())
    return sorted(found)
