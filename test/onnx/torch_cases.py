"""Exports models from PyTorch, with its values, gradients and Hessian-vector products at sizes
other than the exported ones. Usage: torch_cases.py FOLDER."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from case_files import numbered, write_call
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

Inputs = Callable[[int, int], tuple[Tensor, ...]]


class Recurrent(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(5, 8, num_layers=2, bidirectional=True, batch_first=True)
        self.gru = nn.GRU(16, 6, batch_first=True)

    def forward(self, x: Tensor) -> Any:
        return self.gru(self.lstm(x)[0])[0]


class Transformer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.qkv = nn.Linear(16, 48)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16), nn.GELU("tanh"))

    def forward(self, x: Tensor) -> Any:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, 4, 4)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + attended.transpose(1, 2).flatten(2)
        return x + self.mlp(x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))


class Potential(nn.Module):  # type: ignore[misc, unused-ignore]
    """The energy of atoms that pass messages along the given edges."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(3, 8)
        self.filters = nn.ModuleList(nn.Linear(6, 8) for _ in range(2))
        self.readout = nn.Linear(8, 1)

    def forward(self, positions: Tensor, species: Tensor, edges: Tensor) -> Any:
        distances = (positions[edges[0]] - positions[edges[1]]).norm(dim=1, keepdim=True)
        basis = torch.exp(-((distances - torch.linspace(0, 3, 6)) ** 2))
        features = self.embedding(species)
        for layer in self.filters:
            messages = features[edges[1]] * nn.functional.silu(layer(basis))
            receivers = edges[0].unsqueeze(1).expand_as(messages)
            features = torch.tanh(features.scatter_add(0, receivers, messages))
        return self.readout(features).sum()


def molecule(atoms: int, edges: int) -> tuple[Tensor, ...]:
    first = torch.randint(atoms, (edges,))
    second = (first + torch.randint(1, atoms, (edges,))) % atoms
    return torch.randn(atoms, 3), torch.randint(3, (atoms,)), torch.stack([first, second])


def convolutional() -> Any:
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 3, padding=1, groups=2), nn.GroupNorm(2, 8), nn.SiLU()),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        *(nn.ConvTranspose2d(8, 4, 3, stride=2), nn.Tanh(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    )


def policy() -> Any:
    return nn.Sequential(
        nn.Linear(12, 64), nn.Tanh(), nn.Linear(64, 64), nn.ELU(), nn.Linear(64, 4)
    )


# Each model, its inputs for two sizes, and the dims of each input that vary.
MODELS: dict[str, tuple[Callable[[], Any], Inputs, list[dict[int, str]]]] = {
    "policy": (policy, lambda n, _: (torch.randn(n, 12),), [{0: "n"}]),
    "convolutional": (convolutional, lambda n, m: (torch.randn(n, 3, m, 8),), [{0: "n", 2: "m"}]),
    "transformer": (Transformer, lambda n, m: (torch.randn(n, m, 16),), [{0: "n", 1: "m"}]),
    "recurrent": (Recurrent, lambda n, m: (torch.randn(n, m, 5),), [{0: "n", 1: "m"}]),
    "potential": (Potential, molecule, [{0: "n"}, {0: "n"}, {1: "m"}]),
}


def expectations(model: Any, inputs: tuple[Tensor, ...]) -> dict[str, Any]:
    """The derivatives are those of the output's sum of squares, by the first input."""
    x = inputs[0].clone().requires_grad_()
    direction = torch.randn_like(x)
    # PyTorch's fused kernels have no second derivative.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
        y = model(x, *inputs[1:])
        (gradient,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        (product,) = torch.autograd.grad(gradient, x, direction)
    tensors = numbered("input", list(inputs)) | {"output.0": y, "gradient": gradient}
    tensors |= {"direction": direction, "hessian_product": product}
    return {name: value.detach().numpy() for name, value in tensors.items()}


def export(model: Any, inputs: Any, dims: list[dict[int, str]], path: Path, dynamo: bool) -> None:
    names = [f"x{i}" for i in range(len(inputs))]
    if dynamo:
        options: dict[str, Any] = {"dynamic_shapes": dims, "verbose": False}
    else:
        # The first opset that has scatter_add, and the last in which a layer norm is spelt out.
        options = {"dynamic_axes": dict(zip(names, dims, strict=True)), "opset_version": 16}
    torch.onnx.export(model, inputs, path, input_names=names, dynamo=dynamo, **options)


def main(root: Path) -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for name, (make, inputs, dims) in MODELS.items():
        model = make().eval()
        for dynamo in (True, False):
            folder = root / f"{name}_{'dynamo' if dynamo else 'torchscript'}"
            folder.mkdir(parents=True)
            export(model, inputs(4, 10), dims, folder / "model.onnx", dynamo)
            # That exporter writes the exported length of a recurrent layer into the file.
            lengths = (10, 10) if dynamo and name == "recurrent" else (6, 14)
            for number, sizes in enumerate(zip((3, 7), lengths, strict=True)):
                arrays = expectations(model, inputs(*sizes))
                write_call(folder / f"{number}.safetensors", arrays, 1e-4, 1e-5)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
