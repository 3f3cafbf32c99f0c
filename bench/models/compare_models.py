"""Checks the GPT-2 and ResNet examples against transformers and timm, and times both sides."""

import argparse
import copy
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import tokenizers
import torch
import transformers
from PIL import Image

TOLERANCE = 1e-3
ROUNDS = 3
TURN_SECONDS = 0.5
# PyTorch's idle threads spin for 0.2 s, which must not fall in Lamina's turn.
PAUSE_SECONDS = 0.25
DECODED = 16

TEXTS = [
    "The lighthouse keeper counted 1,024 steps, and didn't stop: \"We'll rest at the top!\"",
    "  Größenwahn, naïve café; Ελληνικά, русский, עברית, العربية, हिन्दी, 日本語のテキスト, 한국어 ",
    "x² + ½ ≤ ٣ Ⅷ 👩‍🔬🎉 e\u0301\u00a0\u2003\u3000\u180e\u200b\x85\x1c\x00 I'M it’s",
    "def f(x):\r\n\treturn  x_1\n\n\n   <|endoftext|> <|endoftext|>'s <|end   ",
]


class Lamina:
    """The process of worker.cc, on the cores that this one has."""

    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.folder = folder
        models = [
            os.path.abspath(name) if os.path.exists(name) else name
            for name in (arguments.gpt2, arguments.resnet)
        ]
        self.process = subprocess.Popen(
            [os.path.abspath(arguments.worker), *models],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
        self.gpt2_folder, self.resnet_folder = Path(self.read()), Path(self.read())

    def read(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            sys.exit("Lamina's side has ended.")
        return line.rstrip("\n")

    def ask(self, *words: object) -> list[float]:
        print(*words, file=self.process.stdin, flush=True)
        return [float(word) for word in self.read().split()]

    def gpt2(self, count: int, tokens: list[int]) -> list[float]:
        return self.ask("gpt2", count, *tokens)

    def resnet(self, batch: int, image: Path) -> list[float]:
        return self.ask("resnet", batch, image.name)

    def logits(self) -> Any:
        self.ask("save", "logits.npy")
        return torch.from_numpy(np.load(self.folder / "logits.npy"))

    def close(self) -> None:
        self.process.communicate()


class Peer:
    """The same calls in PyTorch, on the same files."""

    def __init__(self, gpt2: Path, resnet: Path) -> None:
        self.tokenizer = tokenizers.ByteLevelBPETokenizer(
            str(gpt2 / "vocab.json"), str(gpt2 / "merges.txt")
        )
        self.tokenizer.add_special_tokens(["<|endoftext|>"])
        # The copy moves the weights out of the mapped file and aligns them, as Lamina's are.
        loaded = transformers.GPT2LMHeadModel.from_pretrained(gpt2, dtype=torch.float32)
        self.language_model = copy.deepcopy(loaded.eval())
        classifier = timm.create_model(f"local-dir:{resnet}", pretrained=True).eval()
        self.classifiers = {
            order: copy.deepcopy(classifier).to(memory_format=order)
            for order in (torch.contiguous_format, torch.channels_last)
        }
        config = json.loads((resnet / "config.json").read_text())["pretrained_cfg"]
        self.preprocess = timm.data.create_transform(**timm.data.resolve_data_config(config))
        self.logits = torch.empty(0)

    def gpt2(self, count: int, tokens: list[int]) -> list[float]:
        logits, times = [], [time.perf_counter()]
        cache = transformers.DynamicCache()
        for piece in [tokens[:count], *([token] for token in tokens[count:])]:
            out = self.language_model(torch.tensor([piece]), cache, logits_to_keep=1)
            logits.append(out.logits[0, 0])
            times.append(time.perf_counter())
        self.logits = torch.stack(logits)
        return [times[1] - times[0], (times[-1] - times[1]) / max(len(tokens) - count, 1)]

    def resnet(self, batch: int, image: Path, order: Any = torch.contiguous_format) -> list[float]:
        one = self.preprocess(Image.open(image).convert("RGB"))
        images = one.repeat(batch, 1, 1, 1).contiguous(memory_format=order)
        start = time.perf_counter()
        self.logits = self.classifiers[order](images)
        return [time.perf_counter() - start]


def write_images(folder: Path) -> list[Path]:
    """Detailed pictures, larger and smaller than the model's input, in each kind of file."""
    paths = []
    for name, mode, size, options in [
        ("wide.jpg", "RGB", (640, 427), {}),
        ("progressive.jpg", "RGB", (333, 1001), {"progressive": True}),
        ("grey.jpg", "L", (235, 235), {}),
        ("cmyk.jpg", "CMYK", (300, 256), {}),
        ("small.png", "RGBA", (97, 60), {}),
        ("palette.png", "P", (500, 375), {}),
    ]:
        bands = [
            Image.effect_mandelbrot(size, (-0.8 - x, 0.05, -0.7, 0.15 + x), 200)
            for x in (0, 0.02, 0.3)
        ]
        Image.merge("RGB", bands).convert(mode).save(folder / name, **options)
        paths.append(folder / name)
    return paths


def prompt_of(peer: Peer, length: int) -> list[int]:
    tokens: list[int] = peer.tokenizer.encode(" ".join(TEXTS) * 20).ids
    return tokens[:length]


def check(lamina: Lamina, peer: Peer, images: list[Path]) -> bool:
    draw = random.Random(0)
    alphabet = [*"".join(TEXTS), *"    \n'", "'s", "'ll", "<|endoftext|>"]
    texts = TEXTS + ["".join(draw.choices(alphabet, k=draw.randrange(40))) for _ in range(3000)]
    wrong = [
        text
        for text in texts
        if lamina.ask("encode", text.encode().hex()) != peer.tokenizer.encode(text).ids
    ]
    print(f"Tokens differ in {len(wrong)} of {len(texts)} texts", *map(ascii, wrong[:3]))

    errors = []

    def compare(name: str) -> None:
        errors.append(float((lamina.logits() - peer.logits).abs().max()))
        print(f"{name:<44} logits differ by {errors[-1]:.1e}")

    for count, more in [(1, 8), (7, 40), (64, 8), (300, 8)]:
        for side in (lamina, peer):
            side.gpt2(count, prompt_of(peer, count + more))
        compare(f"GPT-2, {count} tokens and {more} one by one")
    for batch, image in [*((1, image) for image in images), (5, images[0])]:
        for side in (lamina, peer):
            side.resnet(batch, image)
        compare(f"ResNet, {batch} of {image.name}")
    return not wrong and all(error <= TOLERANCE for error in errors)


def best_times(calls: list[Callable[[], list[float]]]) -> list[list[float]]:
    """The least of each time that each call gives. They take turns, after one call to warm up."""
    samples = [[call()] for call in calls]
    for _ in range(ROUNDS):
        for call, taken in zip(calls, samples, strict=True):
            time.sleep(PAUSE_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while time.perf_counter() < end:
                taken.append(call())
    return [[min(column) for column in zip(*taken, strict=True)] for taken in samples]


def measure(lamina: Lamina, peer: Peer, image: Path) -> bool:
    print(f"{'Milliseconds':<36}{'Lamina':>9}{'PyTorch':>9}{'Ratio':>7}")
    ratios = []

    def report(name: str, ours: float, theirs: float) -> None:
        ratios.append(theirs / ours)
        print(f"{name:<36}{1e3 * ours:9.1f}{1e3 * theirs:9.1f}{ratios[-1]:7.2f}", flush=True)

    for count, more in [(8, DECODED), (64, 0), (512, DECODED)]:
        tokens = prompt_of(peer, count + more)
        ours, theirs = best_times([partial(side.gpt2, count, tokens) for side in (lamina, peer)])
        report(f"GPT-2, a prompt of {count}", ours[0], theirs[0])
        if more:
            report(f"GPT-2, each token after {count}", ours[1], theirs[1])
    for batch in (1, 16):
        ours, *orders = best_times(
            [
                partial(lamina.resnet, batch, image),
                *(partial(peer.resnet, batch, image, order) for order in peer.classifiers),
            ]
        )
        report(f"ResNet, a batch of {batch}", ours[0], min(orders)[0])
    return min(ratios) >= 1


def pin(cores: set[int]) -> None:
    """Every thread of this process, and those that it starts."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)
    torch.set_num_threads(len(cores))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/models/run", description=__doc__)
    parser.add_argument("worker", help=argparse.SUPPRESS)
    parser.add_argument(
        "--check", action="store_true", help="compare the results, and time nothing"
    )
    parser.add_argument(
        "--cores", nargs="+", help="sets of cores; by default the first one and two"
    )
    parser.add_argument("--gpt2", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--resnet", default="timm/resnet18.a1_in1k", help="a name or a folder")
    arguments = parser.parse_args()
    allowed = sorted(os.sched_getaffinity(0))
    sets = [{int(core) for core in cores.split(",")} for cores in arguments.cores or []]
    sets = sets or [set(allowed[:count]) for count in (1, 2) if count <= len(allowed)]

    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as name:
        images = write_images(Path(name))
        lamina = Lamina(arguments, Path(name))
        peer = Peer(lamina.gpt2_folder, lamina.resnet_folder)
        print(f"PyTorch {torch.__version__}, transformers {transformers.__version__},", end=" ")
        print(f"timm {timm.__version__}")
        with torch.inference_mode():
            agree = check(lamina, peer, images)
            lamina.close()
            if not agree:
                sys.exit(f"The tokens differ, or the logits by more than {TOLERANCE}.")
            fast = True
            for cores in [] if arguments.check else sets:
                print(f"\nOn the cores {sorted(cores)}")
                pin(cores)
                lamina = Lamina(arguments, Path(name))
                fast &= measure(lamina, peer, images[0])
                lamina.close()
    if not fast:
        sys.exit("Lamina was the slower in some of these.")


if __name__ == "__main__":
    main()
