"""Times the JAX twins of the programs in this folder, and prints them as harness.h does.

Usage: python jax_twins.py WORKLOAD...
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Array, Function, measure, noise, wanted
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve, solve_triangular

N, STEPS, DT = 256, 500, 0.3
RTOL, ATOL = 1e-5, 1e-10


def bench(name: str, f: Function, *arguments: Array) -> None:
    if not wanted(name):
        return
    fast, arrays = jax.jit(f), [jnp.asarray(a) for a in arguments]
    measure(
        name,
        lambda: jax.block_until_ready(fast(*arrays)),
        lambda result: map(np.asarray, jax.tree.leaves(result)),
    )


def lap_pad(u: Array) -> Array:
    p = jnp.pad(u, 1)
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u


def lap_roll(u: Array) -> Array:
    return jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u


def lap_interior(u: Array) -> Array:
    inner = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return jnp.zeros_like(u).at[1:-1, 1:-1].set(inner)


def shot(lap: Function, c: Array) -> Array:
    s = ((np.arange(STEPS) - 40) * 0.08) ** 2
    k = (c * DT) ** 2

    def step(state: Array, w: Array) -> Array:
        before, u = state
        after = (2 * u - before + k * lap(u)).at[N // 2, N // 2].add(w)
        return (u, after), after[N // 4, ::4]

    wavelet = jnp.asarray((1 - 2 * s) * np.exp(-s), jnp.float32)
    return lax.scan(step, (jnp.zeros_like(c), jnp.zeros_like(c)), wavelet)[1]


def cg(a: Array, b: Array) -> Array:
    bb = jnp.sum(b * b)

    def body(state: Array) -> Array:
        x, r, p, rr = state
        ap = a * p - lap_pad(p)
        alpha = rr / jnp.sum(p * ap)
        r2 = r - alpha * ap
        rr2 = jnp.sum(r2 * r2)
        return x + alpha * p, r2, r2 + rr2 / rr * p, rr2

    return lax.while_loop(lambda s: s[3] > 1e-16 * bb, body, (jnp.zeros_like(b), b, b, bb))[0]


def implicit_cg(a: Array, b: Array) -> Array:
    return lax.custom_linear_solve(
        lambda x: a * x - lap_pad(x), b, lambda _, b: cg(a, b), symmetric=True
    )


def energy_gradient(f: Function) -> Any:
    return jax.grad(lambda *x: jnp.sum(f(*x) ** 2))


def grids() -> None:
    c = 1.5 + 0.1 * noise((N, N), 1).astype(np.float32)
    for name, lap in {"pad": lap_pad, "roll": lap_roll, "interior": lap_interior}.items():
        traces = functools.partial(shot, lap)
        bench(f"wave_{name}", traces, c)
        bench(f"wave_{name}_grad", energy_gradient(traces), c)
    a, b = 0.01 + 0.005 * noise((N, N), 2), noise((N, N), 3)
    bench("cg", cg, a, b)
    bench("cg_grad", energy_gradient(implicit_cg), a, b)


def rober(y: Array, k: Array) -> Array:
    return jnp.stack(
        [
            -k[0] * y[0] + k[2] * y[1] * y[2],
            k[0] * y[0] - k[1] * y[1] * y[1] - k[2] * y[1] * y[2],
            k[1] * y[1] * y[1],
        ]
    )


def hires(y: Array, k: Array) -> Array:
    return jnp.stack(
        [
            -k[0] * y[0] + k[1] * y[1] + k[5] * y[2] + k[9],
            k[0] * y[0] - (k[1] + k[2]) * y[1],
            -(k[5] + k[0]) * y[2] + k[1] * y[3] + k[4] * y[4],
            k[2] * y[1] + k[0] * y[2] - (k[3] + k[1]) * y[3],
            -(k[4] + k[0]) * y[4] + k[1] * (y[5] + y[6]),
            -k[6] * y[5] * y[7] + k[7] * y[3] + k[0] * y[4] - k[1] * y[5] + k[7] * y[6],
            k[6] * y[5] * y[7] - (k[1] + k[7] + k[8]) * y[6],
            -k[6] * y[5] * y[7] + (k[1] + k[7] + k[8]) * y[6],
        ]
    )


def integrate(rhs: Function, t_end: float, y0: list[float], log_k: Array) -> Array:
    d, e32 = 1 / (2 + 2**0.5), 6 + 2**0.5
    f = functools.partial(rhs, k=jnp.exp(log_k))

    def body(state: Array) -> Array:
        t, trial, y, n = state
        h = jnp.minimum(trial, t_end - t)
        w = lu_factor(jnp.eye(len(y)) - h * d * jax.jacfwd(f)(y))
        f0 = f(y)
        k1 = lu_solve(w, f0)
        f1 = f(y + 0.5 * h * k1)
        k2 = lu_solve(w, f1 - k1) + k1
        after = y + h * k2
        k3 = lu_solve(w, f(after) - e32 * (k2 - f1) - 2 * (k1 - f0))
        scaled = h / 6 * (k1 - 2 * k2 + k3) / (ATOL + RTOL * jnp.maximum(abs(y), abs(after)))
        error = lax.stop_gradient(jnp.sqrt(jnp.mean(scaled**2)))
        ok = error <= 1
        growth = jnp.clip(0.9 * error ** (-1 / 3), 0.2, 5.0)
        return jnp.where(ok, t + h, t), h * growth, jnp.where(ok, after, y), n + 1

    return lax.while_loop(lambda s: s[0] < t_end, body, (0.0, 1e-6, jnp.array(y0), 0))[2]


def stiff(name: str, rhs: Function, t_end: float, y0: list[float], k: list[float]) -> None:
    """JAX has no reverse mode through while_loop, so `_grad` is forward mode."""
    value = functools.partial(integrate, rhs, t_end, y0)
    bench(name, value, np.log(k))
    bench(name + "_jacfwd", jax.jacfwd(value), np.log(k))
    bench(name + "_grad", jax.jacfwd(lambda x: value(x)[0]), np.log(k))
    bench(name + "_1024", jax.vmap(value), np.log(k) + 0.1 * noise((1024, len(k)), 1))


def garch(theta: Array, y: Array) -> Array:
    mu, a0, a1 = theta[0], jnp.exp(theta[1]), jax.nn.sigmoid(theta[2])
    b1 = (1 - a1) * jax.nn.sigmoid(theta[3])
    v = lax.scan(lambda v, x: (a0 + a1 * (x - mu) ** 2 + b1 * v, v), 1.0, y)[1]
    return -0.5 * jnp.sum(jnp.log(v) + (y - mu) ** 2 / v) - 0.5 * jnp.sum(theta**2)


def hmm(theta: Array, y: Array) -> Array:
    log_a, mu = jax.nn.log_softmax(theta[:, :-1], 1), theta[:, -1]

    def step(alpha: Array, x: Array) -> Array:
        return jax.nn.logsumexp(alpha[:, None] + log_a, 0) - 0.5 * (x - mu) ** 2, None

    return jax.nn.logsumexp(lax.scan(step, jnp.zeros_like(mu), y)[0])


def flow() -> None:
    n, viscosity, dt, steps = 128, 0.001, 0.02, 100
    kx, ky = np.fft.rfftfreq(n, 1 / n)[None], np.fft.fftfreq(n, 1 / n)[:, None]
    k2 = kx**2 + ky**2
    inverse_k2 = np.divide(1, k2, out=np.zeros_like(k2), where=k2 > 0)
    kept = (np.maximum(kx, abs(ky)) * 3 < n).astype(float)
    rfft2, irfft2 = jnp.fft.rfft2, jnp.fft.irfft2

    def tendency(w: Array) -> Array:
        psi = w * inverse_k2
        u, v = irfft2(1j * (ky * psi)), irfft2(-1j * (kx * psi))
        advection = u * irfft2(1j * (kx * w)) + v * irfft2(1j * (ky * w))
        return -(rfft2(advection) * kept + viscosity * k2 * w)

    def step(w: Array, _: None) -> Array:
        a = tendency(w)
        b = tendency(w + dt / 2 * a)
        c = tendency(w + dt / 2 * b)
        d = tendency(w + dt * c)
        return w + dt / 6 * (a + 2 * (b + c) + d), None

    def evolve(vorticity: Array) -> Array:
        return irfft2(lax.scan(step, rfft2(vorticity) * kept, length=steps)[0])

    def mismatch(vorticity: Array, target: Array) -> Array:
        return jnp.mean((evolve(vorticity) - target) ** 2)

    vorticity, target = 10 * noise((n, n), 1), noise((n, n), 2)
    bench("flow", evolve, vorticity)
    bench("flow_grad", jax.value_and_grad(mismatch), vorticity, target)


def factorisations(batch: int, n: int) -> None:
    size = f"_{batch}x{n}"
    a, b = noise((batch, n, n), 1), noise((batch, n, 1), 2)
    spd = a @ a.mT + np.eye(n)
    lower = np.linalg.cholesky(spd)
    bench("cholesky" + size, jnp.linalg.cholesky, spd)
    bench("solve" + size, jnp.linalg.solve, spd, b)
    bench("trisolve" + size, functools.partial(solve_triangular, lower=True), lower, a)
    bench("eigh" + size, jnp.linalg.eigh, spd)
    bench("svd" + size, jnp.linalg.svd, a)
    bench("qr" + size, jnp.linalg.qr, a)


def gp(theta: Array, x: Array, y: Array) -> Array:
    d2 = jnp.sum((x[:, None] - x) ** 2, -1)
    kernel = jnp.exp(theta[0] - 0.5 * d2 * jnp.exp(-theta[1]))
    lower = jnp.linalg.cholesky(kernel + jnp.exp(theta[2]) * jnp.eye(len(x)))
    z = solve_triangular(lower, y, lower=True)
    return -0.5 * jnp.sum(z * z) - jnp.sum(jnp.log(jnp.diagonal(lower)))


def spectral(n: int) -> None:
    def helmholtz(b: Array, symbol: Array) -> Array:
        return jnp.fft.irfft2(jnp.fft.rfft2(b) / symbol)

    e = 2 - 2 * np.cos(np.arange(n) * 2 * np.pi / n)
    bench(f"spectral_{n}", helmholtz, noise((n, n), 4), (1 + e + e[:, None])[:, : n // 2 + 1])


def arrays() -> None:
    for batch, n in ((10000, 4), (200, 32), (1, 512)):
        factorisations(batch, n)
    data = np.array([0.0, 0.0, -2.0]), 3 * noise((2000, 3), 4), noise((2000,), 5)
    bench("gp_2000", gp, *data)
    bench("gp_grad_2000", jax.value_and_grad(gp), *data)
    spectral(256)
    spectral(1024)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    grids()
    flow()
    arrays()
    stiff("rober", rober, 1e11, [1.0, 0.0, 0.0], [0.04, 3e7, 1e4])
    rates = [1.71, 0.43, 8.32, 0.69, 0.035, 8.32, 280.0, 0.69, 0.69, 0.0007]
    stiff("hires", hires, 321.8122, [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057], rates)
    y = 2 * noise((1000,), 1)
    bench("garch_grad", jax.value_and_grad(garch), 0.1 * noise((4,), 2), y)
    for k in (4, 16, 32):
        bench(f"hmm_grad_{k}", jax.value_and_grad(hmm), noise((k, k + 1), 3), y)


if __name__ == "__main__":
    main()
