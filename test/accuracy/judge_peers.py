"""Judges PyTorch or JAX on the oracle's points, and prints the table of docs/accuracy.md.

judge_peers.py torch POINTS.npz > torch.json     # in an environment that has PyTorch
judge_peers.py jax POINTS.npz > jax.json         # in one that has JAX
judge_peers.py table POINTS.npz torch.json jax.json
"""

import json
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

np: Any = import_module("numpy")

DTYPES = ["float16", "float32", "float64"]
SPECIAL = ["logit", "erfinv", "erfcx", "ndtr", "log_ndtr", "ndtri", "i0", "i1", "i0e", "i1e"]
# The worst error of a finite result, and the count of points that wrongly have none.
Finding = tuple[float, int]
Functions = dict[str, Callable[[Any], Any]]


def common_functions(m: Any) -> Functions:
    """Those that the two libraries spell alike. `m` is torch or jax.numpy."""
    unary = """exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal abs sin cos tan asin acos
               atan sinh cosh tanh asinh acosh atanh"""
    functions: Functions = {name: of_first(getattr(m, name)) for name in unary.split()}
    return functions | {
        "cube": lambda x: x[0] ** 3,
        "pow_0.25": lambda x: x[0] ** 0.25,
        "pow_-6": lambda x: x[0] ** -6,
        "mul": lambda x: x[0] * x[1],
        "div": lambda x: x[0] / x[1],
        "pow": lambda x: x[0] ** x[1],
        "atan2": lambda x: m.atan2(x[0], x[1]),
        "hypot": lambda x: m.hypot(x[0], x[1]),
        "logaddexp": lambda x: m.logaddexp(x[0], x[1]),
        "sum": m.sum,
        "mean": m.mean,
        "prod": m.prod,
        "var": lambda x: m.var(x, correction=1),
        "stddev": lambda x: m.std(x, correction=1),
        "norm_2": m.linalg.vector_norm,
        "norm_3": lambda x: m.linalg.vector_norm(x, ord=3),
    }


def of_first(f: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: f(x[0])


def torch_functions(torch: Any) -> Functions:
    nn = torch.nn.functional
    unary = {
        name: getattr(torch, name)
        for name in ["rsqrt", "sigmoid", "erf", "erfc", "lgamma", "digamma"]
    }
    unary |= {name: getattr(nn, name) for name in ["silu", "gelu", "elu", "leaky_relu"]}
    unary |= {
        name: getattr(torch.special, name) for name in [*SPECIAL, "sinc", "bessel_j0", "bessel_j1"]
    }
    functions = common_functions(torch) | {name: of_first(f) for name, f in unary.items()}
    return functions | {
        "xlogy": lambda x: torch.xlogy(x[0], x[1]),
        "xlog1py": lambda x: torch.special.xlog1py(x[0], x[1]),
        "igamma": lambda x: torch.igamma(x[0], x[1]),
        "igammac": lambda x: torch.igammac(x[0], x[1]),
        "lerp": lambda x: torch.lerp(x[0], x[1], 0.25),
        "gelu_tanh": lambda x: nn.gelu(x[0], approximate="tanh"),
        "softplus": lambda x: nn.softplus(x[0], threshold=80 if x.element_size() < 8 else 700),
        "bce_0": lambda x: nn.binary_cross_entropy_with_logits(x[0], x.new_zeros(())),
        "bce_1": lambda x: nn.binary_cross_entropy_with_logits(x[0], x.new_ones(())),
        "mse_loss": lambda x: nn.mse_loss(x[0], x[1]),
        "huber_loss": lambda x: nn.huber_loss(x[0], x[1]),
        "cross_entropy": lambda x: nn.cross_entropy(x, torch.tensor(0)),
        "layer_norm": lambda x: nn.layer_norm(x, (4,))[0],
        "group_norm": lambda x: nn.group_norm(x.view(1, 4), 1)[0, 0],
        "batch_norm": lambda x: nn.batch_norm(x.view(4, 1), None, None, training=True)[0, 0],
        "rms_norm": lambda x: nn.rms_norm(x, (4,), eps=1e-5)[0],
        "logsumexp": lambda x: torch.logsumexp(x, 0),
        "softmax": lambda x: torch.softmax(x, 0)[0],
        "log_softmax": lambda x: torch.log_softmax(x, 0)[0],
    }


def jax_functions(jax: Any) -> Functions:
    nn, special = jax.nn, import_module("jax.scipy.special")
    unary = {
        name: getattr(jax.lax, name)
        for name in ["rsqrt", "cbrt", "erf", "erfc", "lgamma", "digamma"]
    }
    unary |= {
        name: getattr(nn, name) for name in ["sigmoid", "silu", "elu", "leaky_relu", "softplus"]
    }
    unary |= {name: getattr(special, name) for name in SPECIAL if hasattr(special, name)}
    functions = common_functions(jax.numpy) | {name: of_first(f) for name, f in unary.items()}
    return functions | {
        "xlogy": lambda x: special.xlogy(x[0], x[1]),
        "sinc": of_first(jax.numpy.sinc),
        "xlog1py": lambda x: special.xlog1py(x[0], x[1]),
        "igamma": lambda x: special.gammainc(x[0], x[1]),
        "igammac": lambda x: special.gammaincc(x[0], x[1]),
        "betainc": lambda x: special.betainc(x[0], x[1], x[2]),
        "gelu": lambda x: nn.gelu(x[0], approximate=False),
        "gelu_tanh": lambda x: nn.gelu(x[0], approximate=True),
        "bce_0": lambda x: -nn.log_sigmoid(-x[0]),
        "bce_1": lambda x: -nn.log_sigmoid(x[0]),
        "cross_entropy": lambda x: -nn.log_softmax(x)[0],
        "layer_norm": lambda x: nn.standardize(x)[0],
        "logsumexp": nn.logsumexp,
        "softmax": lambda x: nn.softmax(x)[0],
        "log_softmax": lambda x: nn.log_softmax(x)[0],
    }


def routes_of(f: Any, forward: Any, reverse: Any) -> list[list[Any]]:
    """By order of derivative."""
    firsts = [forward(f), reverse(f)]
    return [[f], firsts, [mode(first) for first in firsts for mode in (forward, reverse)]]


def judge(results: list[Any], exact: Any, units: Any, dtype: str) -> Finding:
    """As test/accuracy/oracle.cc does."""
    worst, lost = 0.0, np.zeros(len(exact), bool)
    for result in results:
        found = np.array(result.tolist(), np.float64).reshape(exact.shape)
        judged = ~np.isnan(exact) & (found != exact) & np.isfinite(units)
        errors = np.where(judged & np.isfinite(found), np.abs(found - exact) / units, 0)
        worst = max(worst, float(errors.max()))
        in_range = np.abs(exact) + 4 * units <= np.finfo(dtype).max
        lost |= (judged & ~np.isfinite(found) & in_range).any(axis=1)
    return worst, int(lost.sum())


def run_peer(peer: str, arrays: Any) -> dict[str, Finding]:
    library = import_module(peer)
    if peer == "jax":
        library.config.update("jax_enable_x64", True)
    transforms = library if peer == "jax" else library.func
    functions = (jax_functions if peer == "jax" else torch_functions)(library)
    findings = {}
    for name, f in functions.items():
        for dtype in DTYPES:
            key = f"{name}:{dtype}:"
            if key + "points" not in arrays:
                continue
            points = library.numpy.asarray if peer == "jax" else library.from_numpy
            x = points(arrays[key + "points"].astype(dtype))
            for order, routes in enumerate(routes_of(f, transforms.jacfwd, transforms.jacrev)):
                results = []
                for route in routes:
                    try:
                        result = transforms.vmap(route)(x)
                        # PyTorch may give zeros that have no memory, and cannot be read.
                        results.append(result + (0 if peer == "jax" else x.new_zeros(result.shape)))
                    except (RuntimeError, NotImplementedError, TypeError, ValueError) as error:
                        print(f"{key}{order} lacks a route: {error!s:.80}", file=sys.stderr)
                exact, units = arrays[f"{key}exact{order}"], arrays[f"{key}units{order}"]
                if results:
                    findings[f"{key}{order}"] = judge(results, exact, units, dtype)
    return findings


def cell(findings: list[Finding]) -> str:
    if not findings:
        return "none"
    worst = max(error for error, _ in findings)
    lost = max(count for _, count in findings)
    number = (
        f"{worst:.0f}" if worst < 1000 else f"{worst:.0e}".replace("e+0", "e").replace("e+", "e")
    )
    return ("<1" if worst < 1 else number) + (f" ({lost})" if lost else "")


def print_table(arrays: Any, peers: list[dict[str, Finding]]) -> None:
    names = list(dict.fromkeys(key.split(":")[0] for key in arrays))
    own = {
        key.replace("lamina", ""): (arrays[key][0], int(arrays[key][1]))
        for key in arrays
        if ":lamina" in key
    }
    print("| Function | Lamina | PyTorch | JAX |\n|---|---|---|---|")
    for name in names:
        cells = []
        for findings in [own, *peers]:
            keys = [[f"{name}:{dtype}:{order}" for dtype in DTYPES] for order in range(3)]
            parts = [cell([findings[key] for key in row if key in findings]) for row in keys]
            cells.append("none" if set(parts) == {"none"} else " / ".join(parts))
        print(f"| `{name}` | {' | '.join(cells)} |")
    print("\nWhere a peer has under a quarter of an error that exceeds 4, or loses fewer points:")
    for key, (error, lost) in own.items():
        for peer, findings in zip(["PyTorch", "JAX"], peers, strict=True):
            theirs, their_lost = findings.get(key, (np.inf, 0))
            if theirs < 1000 and (
                error > 4 * max(theirs, 1) and their_lost <= lost or their_lost < lost
            ):
                print(f"  {key}: Lamina {error:.1f} ({lost}), {peer} {theirs:.1f} ({their_lost})")


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in ("torch", "jax", "table"):
        sys.exit(__doc__)
    np.seterr(all="ignore")
    arrays = dict(np.load(sys.argv[2]))
    if sys.argv[1] == "table":
        print_table(arrays, [json.loads(Path(path).read_text()) for path in sys.argv[3:]])
    else:
        print(json.dumps(run_peer(sys.argv[1], arrays)))


if __name__ == "__main__":
    main()
