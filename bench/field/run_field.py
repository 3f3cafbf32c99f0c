"""Times whole programs beside JAX, PyTorch and plain C++, against the targets in targets.tsv.

Each workload and its peer take turns on one core, and each time is the best of the rounds.
"""

import argparse
import csv
import fnmatch
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS = Path(os.environ.get("PEERS_DIR", CACHE / "lamina-peers"))
PACKAGES = {"jax": ["jaxlib=*=cpu*", "jax"], "torch": ["pytorch-cpu", "numpy"]}


class Timing(NamedTuple):
    microseconds: float
    checksum: float
    first_milliseconds: float
    mib: float


def measure(*command: str | Path) -> Timing:
    pinned = ["taskset", "-c", os.environ.get("CORE", "0"), *command]
    words = subprocess.run(pinned, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    return Timing(*map(float, words[1:]))


def python_of(peer: str) -> Path:
    """Installs the peer if it is not there."""
    python = PEERS / peer / "bin/python"
    if not python.exists():
        create: list[str | Path] = ["micromamba", "create", "-yq", "-p", PEERS / peer]
        subprocess.run([*create, "-c", "conda-forge", "python=3.12", *PACKAGES[peer]], check=True)
    return python


def judge(row: dict[str, str], rounds: int) -> tuple[float, bool]:
    """Prints a line, and gives the ratio to the fastest peer and whether the targets are met."""
    name, program = row["workload"], ROOT / "bazel-bin/bench/field" / row["program"]

    def measure_peer(peer: str) -> Timing:
        if peer == "hand":
            return measure(program, name + ".hand")
        return measure(python_of(peer), "-B", HERE / f"{peer}_twins.py", name)

    peers = row["peer"].split(",")
    turns = [(measure(program, name), min(map(measure_peer, peers))) for _ in range(rounds)]
    ours, theirs = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
    ratio = theirs.microseconds / ours.microseconds
    checks = {
        "SLOW": row["ratio"] == "-" or ratio >= float(row["ratio"]),
        "CHECKSUM": abs(ours.checksum - theirs.checksum) <= 1e-3 * theirs.checksum,
        "MEMORY": row["mib"] == "-" or ours.mib <= float(row["mib"]),
    }
    faults = [fault for fault, holds in checks.items() if not holds]
    print(
        f"{name:22} {ours.microseconds:10.1f} {theirs.microseconds:10.1f} {row['peer']:9}",
        f"{ratio:6.2f} {row['ratio']:>6} {ours.first_milliseconds:9.0f} {ours.mib:5.0f}",
        *faults,
        flush=True,
    )
    return ratio, not faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench --field", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", default=["*"], help="workloads, with * as in a shell"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (HERE / "targets.tsv").open() as file:
        rows = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if any(fnmatch.fnmatch(row["workload"], pattern) for pattern in options.patterns)
        ]
    if not rows or options.rounds < 1:
        parser.error("no workload matches, or the rounds are not positive")
    targets = {"//bench/field:" + row["program"] for row in rows}
    subprocess.run([ROOT / "dev", "bazel", "build", *targets], check=True)
    print(f"{'workload':22}  Lamina us    peer us peer       ratio target  first ms   MiB")
    results = [judge(row, options.rounds) for row in rows]
    short = sum(not met for _, met in results)
    mean = statistics.geometric_mean(ratio for ratio, _ in results)
    print(
        f"{short} of {len(results)} short; {mean:.2f} times the peers' speed in the geometric mean"
    )
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
