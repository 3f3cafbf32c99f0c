"""Writes a case as cases.cc reads it: a folder with model.onnx, and a safetensors file per call."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
}


def fits(value: Any) -> bool:
    """Whether it is an array of a dtype that Lamina has."""
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name in DTYPES


def numbered(kind: str, arrays: list[Any]) -> dict[str, Any]:
    return {f"{kind}.{i}": array for i, array in enumerate(arrays)}


def write_call(path: Path, arrays: dict[str, Any], rtol: float, atol: float) -> None:
    header: dict[str, Any] = {"__metadata__": {"rtol": repr(rtol), "atol": repr(atol)}}
    data = bytearray()
    for name, array in arrays.items():
        start = len(data)
        data += array.tobytes()
        header[name] = {
            "dtype": DTYPES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
