#!/usr/bin/env python3
"""Prints Lamina's speed beside its peers'. Exits 1 if a checksum differs or a target is missed.

    compare.py runtime|speed|cuda LAMINA.json PEER.jsonl...

LAMINA.json is Google Benchmark's output; the PEER files come from peers.py.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
CHECKSUM_TOLERANCE = 1e-3

Key = tuple[str, str]  # workload, mode
Row = dict[str, Any]  # one line from peers.py


def read_ours(path: str) -> dict[Key, tuple[float, float]]:
    """The best time in microseconds and the checksum of each benchmark."""
    best: dict[Key, tuple[float, float]] = {}
    for run in json.loads(Path(path).read_text())["benchmarks"]:
        if run.get("run_type") == "aggregate" or "checksum" not in run:
            continue
        workload, mode = run["name"].split("/")[:2]
        found = (run["real_time"] * MICROSECONDS[run["time_unit"]], run["checksum"])
        best[workload, mode] = min(found, best.get((workload, mode), found))
    return best


def best_peer(rows: list[Row], workload: str, mode: str) -> Row | None:
    """Eager is held against eager; compiled against whatever is fastest."""
    rivals = [
        r
        for r in rows
        if r["workload"] == workload and "us" in r and mode in ("compiled", r["mode"])
    ]
    return min(rivals, key=lambda r: r["us"], default=None)


def main() -> int:
    stage, ours = sys.argv[1], read_ours(sys.argv[2])
    rows = [
        json.loads(line) for path in sys.argv[3:] for line in Path(path).read_text().splitlines()
    ]
    targets = json.loads(Path(__file__).with_name("targets.json").read_text())[stage]
    targets = {
        name: modes for name, modes in targets.items() if any(r["workload"] == name for r in rows)
    }
    ratios: dict[str, list[float]] = {}
    misses = 0
    print(
        f"{'workload':24}{'mode':10}{'lamina us':>12}{'peer us':>12}  "
        f"{'peer':16}{'ratio':>8}{'target':>8}"
    )
    for workload, modes in targets.items():
        for mode, target in modes.items():
            peer = best_peer(rows, workload, mode)
            if peer is None or (workload, mode) not in ours:
                absent = "a peer" if peer is None else "Lamina"
                print(f"{workload:24}{mode:10}  MISSING: no result from {absent}")
                misses += 1
                continue
            time, checksum = ours[workload, mode]
            ratio = peer["us"] / time
            ratios.setdefault(mode, []).append(ratio)
            right = math.isclose(checksum, peer["checksum"], rel_tol=CHECKSUM_TOLERANCE)
            verdict = "WRONG CHECKSUM" if not right else "MISSED" if ratio < target else ""
            misses += bool(verdict)
            name = f"{peer['peer']} {peer['mode']}"
            print(
                f"{workload:24}{mode:10}{time:12.3f}{peer['us']:12.3f}  "
                f"{name:16}{ratio:8.2f}{target:8.2f}  {verdict}"
            )
    means = [
        f"{mode} {math.prod(found) ** (1 / len(found)):.2f}x" for mode, found in ratios.items()
    ]
    print(f"{misses} short; geometric mean against the best peer: {', '.join(means) or 'none'}")
    return 1 if misses or not ratios else 0


if __name__ == "__main__":
    sys.exit(main())
