"""Checks that no folder of the library includes a header from one that depends on it.

It looks at each directory by itself, and then at the top-level folders as wholes.
"""

import graphlib
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import PurePath

from headers import INCLUDE, ROOT
from jobs import project_files

NOT_LIBRARY = {"bench", "examples", "test", "tools"}
Edge = tuple[PurePath, PurePath]


def includes() -> list[Edge]:
    """Pairs of a file and a header that it includes, as paths from the root."""
    edges = []
    for file in project_files():
        path = file.resolve().relative_to(ROOT)
        if path.suffix in (".cc", ".h") and path.parts[0] not in NOT_LIBRARY:
            edges += [(PurePath(path), PurePath(to)) for to in INCLUDE.findall(file.read_text())]
    return edges


def cycle_among(edges: list[Edge], folder_of: Callable[[PurePath], str]) -> list[Edge]:
    """An include for each step of one cycle, or none."""
    uses: dict[str, dict[str, Edge]] = {}
    for file, header in edges:
        if folder_of(file) != folder_of(header):
            uses.setdefault(folder_of(file), {})[folder_of(header)] = (file, header)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return [uses[user][used] for used, user in pairwise(error.args[1])]
    return []


def main() -> int:
    edges = includes()
    cycle = cycle_among(edges, lambda path: str(path.parent))
    cycle = cycle or cycle_among(edges, lambda path: path.parts[0])
    if cycle:
        print("These includes make folders depend on each other:")
    for file, header in cycle:
        print(f"  {file} includes {header}")
    return 1 if cycle else 0


if __name__ == "__main__":
    sys.exit(main())
