"""Times the eager PyTorch twins of arrays.cc, and prints them as harness.h does.

Usage: python torch_twins.py WORKLOAD...
"""

import functools

import torch
from harness import Array, Function, measure, noise, wanted
from torch import linalg
from torch.nn import functional


def bench(name: str, f: Function, *arguments: Array) -> None:
    def leaves(result: Array) -> list[Array]:
        tensors = result if isinstance(result, tuple) else (result,)
        return [x.detach().abs().double().numpy() for x in tensors]

    measure(name, lambda: f(*arguments), leaves)


def draw(shape: tuple[int, ...], seed: int) -> Array:
    return torch.from_numpy(noise(shape, seed))


def factorisations(batch: int, n: int) -> None:
    size = f"_{batch}x{n}"
    a, b = draw((batch, n, n), 1), draw((batch, n, 1), 2)
    spd = a @ a.mT + torch.eye(n)
    lower = linalg.cholesky(spd).contiguous()
    bench("cholesky" + size, linalg.cholesky, spd)
    bench("solve" + size, linalg.solve, spd, b)
    bench("trisolve" + size, functools.partial(linalg.solve_triangular, upper=False), lower, a)
    bench("eigh" + size, linalg.eigh, spd)
    bench("svd" + size, linalg.svd, a)
    bench("qr" + size, linalg.qr, a)


def attention(name: str, causal: bool) -> None:
    f = functools.partial(functional.scaled_dot_product_attention, is_causal=causal)
    qkv = [draw((1, 8, 2048, 64), seed).float() for seed in (1, 2, 3)]
    bench(name, f, *qkv)
    leaves = [x.clone().requires_grad_() for x in qkv]
    bench(name + "_grad", lambda: torch.autograd.grad(f(*leaves).square().sum(), leaves))


def convolution(name: str, channels: int, side: int, stride: int, groups: int) -> None:
    x = draw((4, channels, side, side), 1).float().requires_grad_()
    w = draw((channels, channels // groups, 3, 3), 2).float().requires_grad_()
    f = functools.partial(functional.conv2d, stride=stride, padding=1, groups=groups)
    bench(name, lambda: torch.autograd.grad(f(x, w).square().sum(), (x, w)))


def products() -> None:
    shapes = (1024, 1024), (1024, 1024), (4096, 4096), (1, 4096)
    a, b, w, x = (draw(shape, i + 1).float().bfloat16() for i, shape in enumerate(shapes))
    bench("bf16_matmul", torch.matmul, a, b)
    bench("bf16_linear", functional.linear, x, w)


def large() -> None:
    n = 10_000_000
    x, edges = draw((n,), 1).float(), draw((1000,), 3).float().sort()[0]
    bins = ((draw((n,), 2) + 1) * 500).long()
    bench("large_sort", lambda: x.sort()[0])
    bench("large_topk", lambda: x.topk(100)[0])
    bench("large_scatter_add", lambda: torch.zeros(1000).scatter_add(0, bins, x))
    bench("large_searchsorted", torch.searchsorted, edges, x)
    bench("large_randn", torch.randn, n)


def complex_numbers() -> None:
    def pairs(shape: tuple[int, ...], seed: int) -> Array:
        return torch.complex(draw(shape, seed), draw(shape, seed + 1))

    a, b, c = pairs((512, 512), 1), pairs((512, 512), 3), pairs((128, 128), 7)
    bench("complex_fft_rows", torch.fft.fft, a)
    bench("complex_fft2", torch.fft.fft2, a)
    bench("complex_fft_long", torch.fft.fft, a.flatten())
    bench("complex_fft_prime", torch.fft.fft, pairs((10007,), 5))
    bench("complex_matmul", torch.matmul, a, b)
    bench("complex_solve", linalg.solve, a, b)
    bench("complex_exp", torch.exp, a)
    bench("complex_mul", torch.mul, a, b)
    bench("complex_mul_compiled", torch.mul, a, b)
    bench("complex_div", torch.div, a, b)
    bench("complex_qr", linalg.qr, c)
    bench("complex_eigh", linalg.eigh, c + c.mH)
    bench("complex_svd", linalg.svd, c)
    bench("complex_eig", linalg.eig, c)


def main() -> None:
    torch.set_num_threads(1)
    for batch, n in ((10000, 4), (200, 32), (1, 512)):
        factorisations(batch, n)
    attention("attention", False)
    attention("attention_causal", True)
    convolution("conv_wide", 64, 56, 1, 1)
    convolution("conv_deep", 512, 7, 1, 1)
    convolution("conv_strided", 256, 14, 2, 1)
    convolution("conv_depthwise", 96, 28, 1, 96)
    complex_numbers()
    # The inputs of these take a while to make.
    if wanted("bf16"):
        products()
    if wanted("large"):
        large()


if __name__ == "__main__":
    main()
