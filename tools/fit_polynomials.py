"""Derives the constants of compiler/ir/maths.cc. It needs mpmath.

    python3 tools/fit_polynomials.py > compiler/ir/maths_constants.h

Each polynomial is a weighted minimax fit, found by Remez's exchange on a grid. The weight turns its
error into the relative error of the function that it is a part of.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp

mp.prec = 256
GRID_POINTS = 1000
SIGNIFICAND_BITS = {32: 24, 64: 53}

Real = Any


@dataclass(frozen=True)
class Fit:
    name: str
    # The floats that hold the coefficients: 32 or 64.
    width: int
    terms: int
    formula: str
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def chebyshev_points(low: Real, high: Real, count: int) -> list[Real]:
    """They leave out the ends and, for an even count, the middle, where targets are 0 / 0."""
    angles = [mp.pi * (i + 0.5) / count for i in range(count)]
    return [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(fit: Fit) -> tuple[list[Real], Real]:
    """The rounded coefficients, lowest power first, and their worst weighted error."""
    grid = chebyshev_points(*fit.interval, GRID_POINTS)
    values = [fit.target(x) for x in grid]
    weights = [abs(fit.weight(x)) for x in grid]

    def errors_of(coefficients: list[Real]) -> list[Real]:
        return [
            weight * (mp.polyval(coefficients[::-1], x) - value)
            for x, value, weight in zip(grid, values, weights, strict=True)
        ]

    count = fit.terms + 1
    peaks = [GRID_POINTS * (4 * i + 1) // (4 * count) for i in range(count)]
    for _ in range(50):
        rows = [
            [grid[i] ** k for k in range(fit.terms)] + [(-1) ** row / weights[i]]
            for row, i in enumerate(peaks)
        ]
        *exact, level = mp.lu_solve(mp.matrix(rows), mp.matrix([values[i] for i in peaks]))
        errors = errors_of(exact)
        if max(map(abs, errors)) < 1.01 * abs(level):
            coefficients = [rounded(c, SIGNIFICAND_BITS[fit.width]) for c in exact]
            return coefficients, max(map(abs, errors_of(coefficients)))
        peaks = alternating_peaks(errors, count)
    raise ArithmeticError(f"the fit of {fit.name} does not converge")


def of_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda z: function(mp.sqrt(z))


def fits() -> list[Fit]:
    # A reduced argument may pass its bound a little, since the quotient that gives it is rounded.
    half_ln2 = 1.001 * mp.ln2 / 2
    quarter_pi = 1.015 * mp.pi / 4
    largest_s = 1.0001 * (mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)

    def both(name: str, terms: tuple[int, int], *rest: Any) -> list[Fit]:
        return [Fit(f"{name}32", 32, terms[0], *rest), Fit(f"{name}64", 64, terms[1], *rest)]

    def erf(width: int, terms: int, end: int) -> Fit:
        return Fit(
            f"kErf{width}",
            width,
            terms,
            f"-log(erfc(a)) = a + a P(a), up to {end}",
            (0, end),
            lambda a: -mp.log(mp.erfc(a)) / a - 1,
            # The floor keeps the fit close where erf is all but 1, so that it does reach 1.
            lambda a: a * (mp.erfc(a) + 4 * mp.erfc(end)) / mp.erf(a),
        )

    def erfc(width: int, terms: int, centre: int, end: float) -> Fit:
        def scaled(s: Real) -> Real:
            a = centre * (1 + s) / (1 - s)
            return mp.erfc(a) * mp.exp(a**2) * (a + centre)

        return Fit(
            f"kErfc{width}",
            width,
            terms,
            f"erfc(a) exp(a^2) (a + {centre}) = P((a - {centre}) / (a + {centre}))",
            (-1, (end - centre) / mp.mpf(end + centre)),
            scaled,
            lambda s: 1 / scaled(s),
        )

    return [
        *both(
            "kExp",
            (5, 10),
            "exp(r) = 1 + r + r^2 P(r)",
            (-half_ln2, half_ln2),
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
        ),
        *both(
            "kCoth",
            (2, 5),
            "r coth(r) = 1 + r^2 P(r^2)",
            (0, (half_ln2 / 2) ** 2),
            of_root(lambda r: (r * mp.coth(r) - 1) / r**2),
            lambda z: z,
        ),
        *both(
            "kSin",
            (3, 6),
            "sin(r) = r + r^3 P(r^2)",
            (0, quarter_pi**2),
            of_root(lambda r: (mp.sin(r) - r) / r**3),
            of_root(lambda r: r**3 / mp.sin(r)),
        ),
        *both(
            "kCos",
            (4, 7),
            "cos(r) = 1 + r^2 P(r^2)",
            (0, quarter_pi**2),
            of_root(lambda r: (mp.cos(r) - 1) / r**2),
            of_root(lambda r: r**2 / mp.cos(r)),
        ),
        *both(
            "kLog",
            (3, 7),
            "log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2)",
            (0, largest_s**2),
            of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
            lambda z: z / 2,
        ),
        erf(32, 10, 4),
        erf(64, 25, 6),
        erfc(32, 10, 2, 10.1),
        erfc(64, 22, 4, 27.3),
        Fit(
            "kPowLog32",
            64,
            5,
            "log2((1 + s) / (1 - s)) = s P(s^2)",
            (0, largest_s**2),
            of_root(lambda s: 2 * mp.atanh(s) / s / mp.ln2),
            lambda _: mp.ln2 / 2,
        ),
        Fit(
            "kPowExp32",
            64,
            6,
            "2^r = 1 + r P(r)",
            (-0.5, 0.5),
            lambda r: (2**r - 1) / r,
            lambda r: r / 2**r,
        ),
        Fit(
            "kPowLog64",
            64,
            7,
            "log((2 + u) / (2 - u)) = u + u^3 / 12 + u^5 P(u^2)",
            (0, (2 * largest_s) ** 2),
            of_root(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
            lambda z: z**2,
        ),
    ]


def split(value: Real, widths: list[int]) -> list[Real]:
    """Positive parts of at most these many bits, whose sum is all but the value."""
    parts: list[Real] = []
    for bits in widths[:-1]:
        significand, exponent = mp.frexp(value - sum(parts))
        parts.append(mp.ldexp(mp.floor(mp.ldexp(significand, bits)), exponent - bits))
    return [*parts, rounded(value - sum(parts), widths[-1])]


def print_array(comment: str, name: str, values: list[Real]) -> None:
    spelled = [float(value).hex().split("p") for value in values]
    items = " ".join(f"{digits.rstrip('0').rstrip('.')}p{power}," for digits, power in spelled)
    print(f"// {comment}\ninline constexpr double {name}[] = {{")
    print(textwrap.indent(textwrap.fill(items, 96, break_on_hyphens=False), "    "))
    print("};")


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Coefficients begin with the lowest power.")
    print("#pragma once\n\nnamespace lamina::internal::ir {\n\n// clang-format off")
    for fit in fits():
        coefficients, error = minimax(fit)
        comment = f"{fit.formula}, with a relative error of 2^{float(mp.log(error, 2)):.1f}."
        print_array(comment, fit.name, coefficients)
    print()
    for name, what, value, widths in [
        ("kLn2Parts32", "log(2)", mp.ln2, [16, 24]),
        ("kLn2Parts64", "log(2)", mp.ln2, [42, 53]),
        ("kHalfPiParts32", "pi / 2", mp.pi / 2, [24, 24, 24]),
        ("kHalfPiParts64", "pi / 2", mp.pi / 2, [53, 53, 53]),
        ("kHalfPiShortParts32", "pi / 2", mp.pi / 2, [33, 53]),
        ("kHalfPiShortParts64", "pi / 2", mp.pi / 2, [33, 20, 33, 53]),
        ("kTwelfthParts", "1 / 12", mp.mpf(1) / 12, [53, 53]),
    ]:
        print_array(f"{what}, in parts of {widths} bits.", name, split(value, widths))
    print("// clang-format on\n\n}  // namespace lamina::internal::ir")


if __name__ == "__main__":
    main()
