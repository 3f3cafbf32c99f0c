#!/usr/bin/env python3
"""Times the reference workloads on PyTorch or JAX: one JSON line per workload and mode.

    taskset -c 0 python peers.py torch|jax [--device=cuda] [WORKLOAD...] > peer.jsonl

A line holds the best time of one call, the time of the first call, and a checksum: the sum of the
absolute values of all outputs. The process's CPU affinity sets the number of threads.

On a GPU each call is timed until it has finished, TF32 is off, as it is in Lamina, and PyTorch has
a third mode, "graphed", which is torch.compile with CUDA graphs.
"""

import argparse
import functools
import json
import os
import tempfile
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from workloads import WORKLOADS

COMMON = ("sin", "cos", "tanh", "sqrt", "stack")


def torch_adapter(device: str) -> SimpleNamespace:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()  # first calls are cold
    import torch
    from torch.utils import _pytree

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.backends.cudnn.allow_tf32 = False

    def compile_afresh(function: Callable[..., Any], mode: str | None = None) -> Any:
        # The wrapper's code is shared, and would count as one function recompiling.
        torch.compiler.reset()
        return torch.compile(lambda *a: function(*a), fullgraph=True, dynamic=False, mode=mode)

    def synchronize(result: Any) -> Any:
        torch.cuda.synchronize()
        return result

    modes: dict[str, Any] = {"compiled": compile_afresh}
    if device == "cuda":
        modes["graphed"] = functools.partial(compile_afresh, mode="reduce-overhead")

    return SimpleNamespace(
        **{name: getattr(torch, name) for name in COMMON},
        **{name: getattr(torch.func, name) for name in ("grad", "jacfwd", "hessian", "vmap")},
        sigmoid=torch.sigmoid,
        cross=torch.linalg.cross,
        softmax=lambda x: torch.softmax(x, -1),
        arange=lambda start, stop, like: torch.arange(start, stop, dtype=like.dtype, device=device),
        segment_sum=lambda rows, index, n: rows.new_zeros(n, rows.shape[1]).index_add(
            0, index, rows
        ),
        conv2d=lambda x, w: torch.conv2d(x, w, padding=1),
        modes=modes,
        load=lambda tree: _pytree.tree_map(
            lambda a: torch.from_numpy(np.ascontiguousarray(a)).to(device), tree
        ),
        leaves=lambda tree: [leaf.cpu() for leaf in _pytree.tree_leaves(tree)],
        wait=synchronize if device == "cuda" else lambda result: result,
    )


def jax_adapter(device: str) -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_platforms", device)
    jax.config.update("jax_enable_x64", True)
    if device == "cuda":
        jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # calls return finished results
    return SimpleNamespace(
        **{name: getattr(jnp, name) for name in COMMON},
        **{name: getattr(jax, name) for name in ("grad", "jacfwd", "hessian", "vmap")},
        sigmoid=jax.nn.sigmoid,
        cross=jnp.cross,
        softmax=jax.nn.softmax,
        arange=lambda start, stop, like: jnp.arange(start, stop, dtype=like.dtype),
        segment_sum=jax.ops.segment_sum,
        conv2d=lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"),
        modes={"compiled": jax.jit},
        load=lambda tree: jax.tree.map(jnp.asarray, tree),
        leaves=jax.tree.leaves,
        wait=lambda result: (result[0] if isinstance(result, list) else result).block_until_ready(),
    )


def seconds_per_call(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def measure(f: SimpleNamespace, function: Callable[..., Any], arguments: Any) -> dict[str, Any]:
    def call() -> Any:
        return f.wait(function(*arguments))

    first = seconds_per_call(call, 1)
    count = max(1, int(0.05 / seconds_per_call(call, 3)))
    best = min(seconds_per_call(call, count) for _ in range(9))
    checksum = sum(
        np.abs(np.asarray(leaf, dtype="float64")).sum() for leaf in f.leaves(function(*arguments))
    )
    return {
        "us": round(best * 1e6, 3),
        "first_call_ms": round(first * 1e3, 1),
        "checksum": float(checksum),
    }


def main() -> None:
    adapters = {"torch": torch_adapter, "jax": jax_adapter}
    parser = argparse.ArgumentParser()
    parser.add_argument("peer", choices=adapters)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("workloads", nargs="*")
    options = parser.parse_intermixed_args()
    peer = options.peer
    f = adapters[peer](options.device)
    for name in options.workloads or WORKLOADS:
        function, arguments = WORKLOADS[name](f)
        for mode, prepare in {"eager": lambda same: same, **f.modes}.items():
            try:
                figures = measure(f, prepare(function), f.load(arguments))
            except Exception as error:  # a peer's failure is a result too
                figures = {"error": str(error).splitlines()[0][:160]}
            print(json.dumps({"peer": peer, "workload": name, "mode": mode, **figures}), flush=True)


if __name__ == "__main__":
    main()
