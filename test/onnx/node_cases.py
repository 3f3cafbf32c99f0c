"""Writes ONNX's own node tests into a folder. Usage: node_cases.py FOLDER."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from case_files import fits, numbered, write_call
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests


def as_array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def exact_inverse_dft(pairs: Any) -> Any:
    """ONNX's answer has a float32 rounding error of 1.9e-7 where the true one is 0, which is more
    than its own tolerance. This is the same transform in float64."""
    signal = np.fft.ifft(pairs[..., 0].astype(np.float64) + 1j * pairs[..., 1], axis=1)
    return np.stack([signal.real, signal.imag], axis=-1).astype(pairs.dtype)


def main(root: Path) -> None:
    # The cases' own arithmetic overflows and divides by zero on purpose.
    warnings.simplefilter("ignore")
    for case in load_model_tests(kind="node"):
        assert case.model is not None and case.data_sets is not None
        folder = root / case.name
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(case.model.SerializeToString())
        for number, (inputs, outputs) in enumerate(case.data_sets):
            arrays = numbered("input", [as_array(x) for x in inputs])
            arrays |= numbered("output", [as_array(y) for y in outputs])
            if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
                exact = exact_inverse_dft(arrays["input.0"])
                np.testing.assert_allclose(exact, arrays["output.0"], rtol=case.rtol, atol=1e-6)
                arrays["output.0"] = exact
            # A case with no call fails unless Lamina refuses to load it.
            if all(map(fits, arrays.values())):
                write_call(folder / f"{number}.safetensors", arrays, case.rtol, case.atol)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
