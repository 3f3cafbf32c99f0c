"""Writes the problems of a JSON file as C++, and times Diffrax's gradients of them.

A problem has `t_end`, `y0`, `y_end`, the rates `k`, and the formulas `f`, which may use those of
`r`.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import sympy

Problem = dict[str, Any]


def slopes(problem: Problem) -> list[Any]:
    names: dict[str, Any] = {
        "y": [sympy.Symbol(f"y[{i}]") for i in range(len(problem["y0"]))],
        "k": [sympy.Symbol(f"k[{i}]") for i in range(len(problem["k"]))],
    }
    names["r"] = [sympy.sympify(text, dict(names)) for text in problem.get("r", [])]
    return [sympy.sympify(text, dict(names)) for text in problem["f"]]


def as_cpp(name: str, problem: Problem) -> str:
    def numbers(key: str) -> str:
        return "{" + ", ".join(repr(float(x)) for x in problem[key]) + "}"

    n = len(problem["y0"])
    rates = ", ".join(problem.get("r", []))
    body = f"const T r[] = {{{rates}}}; " if rates else ""
    body += "".join(f"f[{i}] = {text}; " for i, text in enumerate(problem["f"]))
    entries = ""
    for i, slope in enumerate(slopes(problem)):
        for j in range(n):
            if (entry := slope.diff(sympy.Symbol(f"y[{j}]"))) != 0:
                entries += f"j[{j * n + i}] = {sympy.ccode(entry)}; "
    return (
        f"problem({json.dumps(name)}, {problem['t_end']},\n"
        f"  {numbers('y0')}, {numbers('k')}, {numbers('y_end')},\n"
        f"  []<class T>(const T* y, const T* k, T* f) {{ {body}}},\n"
        f"  [](const double* y, const double* k, double* j) {{ {entries}}}),\n"
    )


def time_diffrax(problem: Problem, exact: list[float]) -> tuple[float, float]:
    """The seconds for a gradient at the loosest tolerance that gives six digits, and its error."""
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    symbols = [
        [sympy.Symbol(f"{c}[{i}]") for i in range(len(problem[key]))]
        for c, key in (("y", "y0"), ("k", "k"))
    ]
    f = sympy.lambdify(symbols, slopes(problem), "jax", cse=True)
    y0, k, y_end = (jnp.array(problem[key], dtype=float) for key in ("y0", "k", "y_end"))

    def loss(rates: Any, rtol: float) -> Any:
        found = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda _t, y, args: jnp.stack(f(y, args))),
            diffrax.Kvaerno5(),
            0.0,
            float(problem["t_end"]),
            None,
            y0,
            rates,
            stepsize_controller=diffrax.PIDController(
                rtol=rtol, atol=rtol * min(map(abs, problem["y_end"]))
            ),
            max_steps=100_000,
            throw=False,
        )
        return jnp.sum(found.ys[0] / y_end), found.ys[0]

    for step in range(8, 25):
        rtol = 10 ** (-step / 2)
        if jnp.max(jnp.abs(loss(k, rtol)[1] / y_end - 1)) <= 1e-6:
            break
    gradient = jax.jit(jax.grad(lambda rates: loss(rates, rtol)[0]))
    scaled = jnp.array(exact) * k
    error = float(jnp.max(jnp.abs(gradient(k) * k - scaled)) / jnp.max(jnp.abs(scaled)))
    best = float("inf")
    for _ in range(5):
        start = time.process_time()
        jax.block_until_ready(gradient(k))
        best = min(best, time.process_time() - start)
    return best, error


def main() -> None:
    problems = json.loads(Path(sys.argv[1]).read_text())["problems"]
    if len(sys.argv) == 2:
        print("".join(as_cpp(name, problem) for name, problem in problems.items()))
        return
    print("\nGradient  Lamina us    error  Diffrax us    error  ratio")
    for line in Path(sys.argv[2]).read_text().splitlines():
        name, *words = line.split()
        own, own_error, *exact = map(float, words)
        peer, error = time_diffrax(problems[name], exact)
        print(
            f"{name:8} {own * 1e6:10.0f} {own_error:8.0e}",
            f"{peer * 1e6:11.0f} {error:8.0e} {peer / own:6.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
