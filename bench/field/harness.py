"""Times a peer's workloads, and prints them as harness.h does. The arguments name those to run."""

import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Array = Any
Function = Callable[..., Any]


def wanted(prefix: str) -> bool:
    return any(name.startswith(prefix) for name in sys.argv[1:])


def noise(shape: tuple[int, ...], seed: int) -> Array:
    u = np.uint64
    z = (np.arange(int(np.prod(shape)), dtype=u) + u((seed << 32) + 1)) * u(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u(30))) * u(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u(27))) * u(0x94D049BB133111EB)
    return (((z ^ (z >> u(31))) >> u(11)) * 2.0**-52 - 1).reshape(shape)


def measure(name: str, call: Callable[[], Any], leaves: Callable[[Any], Iterable[Array]]) -> None:
    """`leaves` gives the NumPy arrays in a result."""
    if name not in sys.argv[1:]:
        return

    def timed(calls: int) -> float:
        begin = time.process_time()
        for _ in range(calls):
            call()
        return (time.process_time() - begin) / calls

    first, once = timed(1), timed(1)
    total = sum(float(np.abs(x).sum(dtype=np.float64)) for x in leaves(call()))
    calls = int(min(max(0.02 / once, 1), 10000))
    best = min(once, *(timed(calls) for _ in range(2 if once > 0.2 else 7)))
    print(f"{name} {best * 1e6:.3f} {total:.9e} {first * 1e3:.1f} 0", flush=True)
