"""Prints what `run` measured. Exits 1 if a checksum differs or a target is missed."""

import json
import math
import statistics
import sys
from pathlib import Path

from compare import CHECKSUM_TOLERANCE, read_ours

# Workload, Lamina's mode, rival, and how many times as fast Lamina must be.
TARGETS = [
    ("reprojection_jacobians", "compiled", "ceres", 2),
    ("arm_jacobian", "compiled", "ceres", 1),
    ("add16", "eager", "libtorch", 5),
]
FIRST_CALL_TARGET = 2


def best_round(folder: Path, program: str, workload: str, mode: str) -> tuple[float, float]:
    return min(read_ours(str(path))[workload, mode] for path in folder.glob(f"{program}.*.json"))


def report_rivals(folder: Path) -> bool:
    met = True
    print(
        f"{'workload':24}{'lamina us':>12}{'rival us':>12}  {'rival':10}{'ratio':>8}{'target':>8}"
    )
    for workload, mode, rival, target in TARGETS:
        time, checksum = best_round(folder, "lamina", workload, mode)
        their_time, their_checksum = best_round(folder, rival, workload, rival)
        ratio = their_time / time
        right = math.isclose(checksum, their_checksum, rel_tol=CHECKSUM_TOLERANCE)
        verdict = "WRONG CHECKSUM" if not right else "MISSED" if ratio < target else ""
        met = met and not verdict
        print(
            f"{workload:24}{time:12.3f}{their_time:12.3f}  "
            f"{rival:10}{ratio:8.2f}{target:8.2f}  {verdict}"
        )
    return met


def report_first_calls(folder: Path) -> bool:
    rows = [json.loads(line) for line in (folder / "jax.jsonl").read_text().splitlines()]
    theirs = {row["workload"]: row["first_call_ms"] for row in rows if row["mode"] == "compiled"}
    ratios = []
    print(f"\n{'first call':24}{'lamina ms':>12}{'jax.jit ms':>12}{'ratio':>8}")
    for run in json.loads((folder / "first.json").read_text())["benchmarks"]:
        workload, time = run["name"].split("/")[0], run["first_call_ms"]
        ratios.append(theirs[workload] / time)
        print(f"{workload:24}{time:12.1f}{theirs[workload]:12.1f}{ratios[-1]:8.2f}")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}, target {FIRST_CALL_TARGET}")
    return bool(mean >= FIRST_CALL_TARGET)


if __name__ == "__main__":
    results = Path(sys.argv[1])
    sys.exit(0 if all([report_rivals(results), report_first_calls(results)]) else 1)
