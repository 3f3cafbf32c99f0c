"""Writes files with NumPy and safetensors, has Lamina read and save them, and reads those back.

What Lamina read is checked on its own, so a fault of the reader cannot cancel one of the writer.
"""

import contextlib
import json
import math
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

Arrays = dict[str, Any]

DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float16": "F16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "C64",
}
WIDENED = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}
NOT_IN_NUMPY = {"bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
SHAPES = [(), (0,), (3, 0, 2), (1,), (7,), (3, 5), (2, 3, 4, 5), (130, 70)]


def sample(name: str, shape: tuple[int, ...]) -> Any:
    """Random bits, which include NaNs of any payload."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = np.random.default_rng([len(name), *shape]).bytes(math.prod(shape) * dtype.itemsize)
    if name == "bool":
        return (np.frombuffer(bits, np.uint8) > 127).reshape(shape)
    values = np.frombuffer(bits, dtype)
    return (values >> np.uint64(1) if name == "uint64" else values).reshape(shape)


def as_loaded(array: Any) -> Any:
    """What Lamina should make of an array."""
    if array.dtype.byteorder == ">":
        array = array.byteswap().view(array.dtype.newbyteorder("="))
    return array.astype(WIDENED.get(array.dtype.name, array.dtype), order="C")


def described(arrays: Arrays) -> dict[str, list[str]]:
    return {
        name: [f"{array.dtype.name}{list(array.shape)}", array.tobytes().hex()]
        for name, array in arrays.items()
    }


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


class Lamina:
    def __init__(self, tool: str) -> None:
        self.process = subprocess.Popen(
            [tool], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def resave(self, source: str, target: str, compress: bool = False) -> Any:
        """A description of the tensors that it loaded, or the text of its error."""
        assert self.process.stdin and self.process.stdout
        Path(target).unlink(missing_ok=True)
        print(source, target, int(compress), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def expect(self, arrays: Arrays, suffix: str, compress: bool = False) -> Arrays:
        """Resaves in.SUFFIX, which holds these arrays, and gives what out.SUFFIX should hold."""
        expected = {name: as_loaded(array) for name, array in arrays.items()}
        seen = self.resave(f"in.{suffix}", f"out.{suffix}", compress)
        require(seen == described(expected), f"Lamina read {seen!s:.300}")
        return expected


def check_npy(lamina: Lamina, array: Any, version: int) -> None:
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version=(version, 0))
    expected = lamina.expect({"": array}, "npy")
    require(described({"": np.load("out.npy")}) == described(expected), "NumPy read other values")


def savez_to_a_pipe(path: str, **arrays: Any) -> None:
    """A writer that cannot seek puts each member's sizes after its data."""
    with (
        open(path, "wb") as file,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as cat,
    ):
        assert cat.stdin
        np.savez_compressed(cat.stdin, **arrays)


def savez_with_a_comment(path: str, **arrays: Any) -> None:
    np.savez(path, **arrays)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = b"a comment"


def savez_as_if_huge(path: str, **arrays: Any) -> None:
    """Sizes and positions above the limit go in zip64 fields, and the others do not."""
    with mock.patch("zipfile.ZIP64_LIMIT", 1000):
        np.savez_compressed(path, **arrays)


def check_npz(lamina: Lamina, arrays: Arrays, save: Callable[..., None], compress: bool) -> None:
    save("in.npz", **arrays)
    expected = lamina.expect(arrays, "npz", compress)
    with np.load("out.npz") as loaded:
        require(described(dict(loaded)) == described(expected), "NumPy read other values")
        method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        require(all(m.compress_type == method for m in loaded.zip.infolist()), "the wrong method")


def check_safetensors(lamina: Lamina, arrays: Arrays, metadata: dict[str, str] | None) -> None:
    safetensors.numpy.save_file(arrays, "in.safetensors", metadata)
    expected = lamina.expect(arrays, "safetensors")
    # Unlike load_file, this also takes the dtypes that NumPy lacks.
    loaded = {
        name: (entry["dtype"], tuple(entry["shape"]), bytes(entry["data"]))
        for name, entry in safetensors.deserialize(Path("out.safetensors").read_bytes())
    }
    codes = DTYPES | NOT_IN_NUMPY
    wanted = {name: (codes[x.dtype.name], x.shape, x.tobytes()) for name, x in expected.items()}
    require(loaded == wanted, "safetensors read other values")
    with safetensors.safe_open("out.safetensors", "numpy") as file:
        require(file.metadata() == metadata, "the metadata changed")
        for name, array in expected.items():
            if array.dtype.name in DTYPES:
                require(file.get_tensor(name).tobytes() == array.tobytes(), f"{name} changed")


def check_mixed_npz(lamina: Lamina, array: Any) -> None:
    """An array that Lamina cannot hold stands between two that it can."""
    others = {"a": sample("float32", (3, 5)), "c": sample("int16", (7,))}
    np.savez_compressed("in.npz", a=others["a"], b=array, c=others["c"])
    lamina.expect(others, "npz")


def check_refusal(lamina: Lamina, array: Any, cause: str) -> None:
    np.save("in.npy", array)
    seen = lamina.resave("in.npy", "out.npy")
    require(isinstance(seen, str) and cause in seen, f"Lamina gave {seen!s:.300}")


def cases() -> Iterator[tuple[str, Callable[[Lamina], None]]]:
    everything: Arrays = {}
    for dtype in [*DTYPES, *WIDENED, "complex128"]:
        for index, shape in enumerate(SHAPES):
            array = sample(dtype, shape)
            swapped = array.byteswap().view(array.dtype.newbyteorder(">"))
            for form, each in [
                ("C", array),
                ("Fortran", array.copy(order="F")),
                ("big-endian", swapped),
                ("big-endian Fortran", swapped.copy(order="F")),
            ]:
                name = f"{dtype}{shape} {form}"
                everything[f"é/{name}"] = each
                yield f"npy {name}", partial(check_npy, array=each, version=1 + index % 3)

    saves: list[Callable[..., None]] = [
        np.savez,
        np.savez_compressed,
        savez_to_a_pipe,
        savez_with_a_comment,
        savez_as_if_huge,
    ]
    for save in saves:
        for arrays in (everything, {}):
            for compress in (False, True):
                check = partial(check_npz, arrays=arrays, save=save, compress=compress)
                yield f"npz of {len(arrays)}, {save.__name__}, compress={compress}", check
    many = {str(i): np.array(i) for i in range(66_000)}
    yield "npz with a zip64 count", partial(check_npz, arrays=many, save=np.savez, compress=False)

    mixed: Arrays = {}
    for dtype in [*DTYPES, *WIDENED, *NOT_IN_NUMPY]:
        arrays = {f'layers.{shape}."é"\n': sample(dtype, shape) for shape in SHAPES}
        mixed |= {dtype + name: array for name, array in arrays.items()}
        yield f"safetensors {dtype}", partial(check_safetensors, arrays=arrays, metadata=None)
    metadata = {"format": "pt", "ü": '"\\\n'}
    yield "safetensors of all dtypes", partial(check_safetensors, arrays=mixed, metadata=metadata)
    yield "safetensors of nothing", partial(check_safetensors, arrays={}, metadata=None)

    for array, cause in [
        (np.zeros(2, np.clongdouble), "complex"),
        (np.array(["text"]), "strings"),
        (np.array([{}]), "pickled"),
        (np.zeros(2, "datetime64[s]"), "dates"),
        (np.zeros(2, [("a", "f4")]), "structured"),
        (np.zeros(2, [("it's \"(\\", [("b", "i2", (2, 3))])]), "structured"),
        (np.zeros(2, ml_dtypes.bfloat16), "bfloat16"),
        (np.array([2**63], np.uint64), "does not hold"),
    ]:
        yield f"refusing {array.dtype}", partial(check_refusal, array=array, cause=cause)
        yield f"npz with {array.dtype}", partial(check_mixed_npz, array=array)


def main(tool: str) -> int:
    passed = total = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        lamina = Lamina(tool)
        with lamina.process:
            for name, check in cases():
                total += 1
                try:
                    check(lamina)
                    passed += 1
                except Exception as error:
                    print(f"FAILED {name}: {error!r}")
    print(f"passed {passed} of {total}")
    return 0 if passed == total else 1


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve())))
