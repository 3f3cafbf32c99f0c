"""Gives a compiler many sources as one unit, since most of its time goes in their headers."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from headers import ROOT
from jobs import Result, output_of

PRIVATE_CODE = re.compile(r"^namespace \{$.*?^\}  // namespace$|^int main\(", re.DOTALL | re.M)
DEFINITION = re.compile(
    r"^(?:struct|class|enum class) (\w+)|^(?!using )\w[^(={/\n]*[ *&](\w+)(?:\[\w*\])?(?:\(| =|\{)",
    re.MULTILINE,
)


def cuda_headers() -> Path | None:
    """Those of the toolkit that bazel/cuda.bzl takes: CUDA 13, with cuDNN."""
    nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")
    include = Path(os.environ.get("CUDA_HOME") or nvcc.resolve().parent.parent) / "include"
    places = [include, Path("/usr/include"), *Path("/usr/include").glob("*-linux-gnu")]
    found = (include / "cccl").is_dir() and any((at / "cudnn_graph.h").exists() for at in places)
    return include if found and os.environ.get("LAMINA_CUDA") != "off" else None


def include_flags(scratch: Path) -> list[str]:
    """Headers are included as "lamina/...", so this puts a link of that name in `scratch`."""
    (scratch / "lamina").symlink_to(ROOT)
    flags = [f"-I{scratch}", f"-I{ROOT}"]
    for include in output_of("pkg-config", "--cflags-only-I", "eigen3", "ompi-c").split():
        flags += ["-isystem", include.removeprefix("-I")]
    if cuda := cuda_headers():
        flags += ["-isystem", str(cuda)]
    return flags


def lacking_headers() -> list[Path]:
    """The sources and folders that need headers which this system lacks."""
    if cuda_headers():
        return []
    return [ROOT / "backends/cuda", ROOT / "test/cuda", ROOT / "test/distributed/stand_in_nccl.cc"]


def without_clashes(files: list[str]) -> list[list[str]]:
    """Groups in which no two sources seem to define one private name, or `main`."""
    groups: list[tuple[set[str], list[str]]] = []
    for file in files:
        text = "\n".join(PRIVATE_CODE.findall(Path(file).read_text()))
        names = {type_name or other for type_name, other in DEFINITION.findall(text)}
        if all(names & taken for taken, _ in groups):
            groups.append((set(), []))
        taken, members = next(group for group in groups if not names & group[0])
        taken |= names
        members.append(file)
    return [members for _, members in groups]


def units_of(files: list[str]) -> list[list[str]]:
    """The largest first. A header is a unit of its own, to show that it includes what it needs."""
    folders: dict[Path, list[str]] = {}
    for file in files:
        place = Path(file).parent if file.endswith(".cc") else Path(file)
        folders.setdefault(place, []).append(file)
    units = [unit for some in folders.values() for unit in without_clashes(some)]
    return sorted(units, key=len, reverse=True)


def title_of(tool: str, files: list[str]) -> str:
    more = f" and {len(files) - 1} more" if len(files) > 1 else ""
    return f"{tool} {os.path.relpath(files[0], ROOT)}{more}"


def check_unit(
    check: Callable[[list[str]], Result], errors: re.Pattern[str], files: list[str]
) -> list[Result]:
    """Sources that do not compile together are checked again, apart. `errors` finds their names."""
    result = check(files)
    blamed = set(errors.findall(result.output))
    if len(files) == 1 or not blamed:
        return [result]
    apart = [file for file in files[1:] if file in blamed] or files[len(files) // 2 :]
    rest = [file for file in files if file not in apart]
    return check_unit(check, errors, rest) + check_unit(check, errors, apart)
