"""Checks that docs/ops.md names every op that a public header declares."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADER = re.compile(r'^#include "lamina/(ops/.*)"', re.MULTILINE)
INTERNAL = re.compile(
    r"^namespace internal \{.*?^\}  // namespace internal", re.DOTALL | re.MULTILINE
)
OP = re.compile(r"^(?:Tensor|std::(?:tuple|vector)<Tensor[^>]*>) (\w+)\(", re.MULTILINE)


def main() -> int:
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/ops.md").read_text()))
    missing = [
        f"docs/ops.md does not list {op}, of {header}"
        for header in HEADER.findall((ROOT / "lamina.h").read_text())
        for op in sorted(set(OP.findall(INTERNAL.sub("", (ROOT / header).read_text()))) - listed)
    ]
    print("\n".join(missing), end="\n" if missing else "")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
