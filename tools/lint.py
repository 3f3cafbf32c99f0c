"""Checks or formats the project's C++ and Python. `./dev lint` and `./dev format` run it."""

import argparse
import os
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from headers import ROOT
from jobs import Job, Result, job, output_of, project_files, run, run_all
from units import check_unit, include_flags, lacking_headers, title_of, units_of

CPP_SUFFIXES = (".cc", ".h")
# These are only formatted: Clang 14 cannot read the CUDA toolkit's device code.
CUDA_SUFFIXES = (".cu", ".cuh")
CLANG_HEADERS = Path("/usr/lib/llvm-14/include")
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


def clang_tool(name: str) -> str:
    """Versions disagree on format and findings, and the tree is kept clean for 14."""
    return shutil.which(f"{name}-14") or name


def format_jobs(cpp: list[str], python: list[str], *, in_place: bool) -> list[Job]:
    jobs = []
    if cpp:
        flags = ["-i"] if in_place else ["--dry-run", "--Werror"]
        jobs.append(job("clang-format", [clang_tool("clang-format"), *flags, *cpp]))
    if python:
        flags = [] if in_place else ["--diff"]
        jobs.append(job("ruff format", ["ruff", "format", "--no-cache", *flags, *python]))
    return jobs


def python_jobs(files: list[str], scratch: Path) -> list[Job]:
    if not files:
        return []
    return [
        job("ruff", ["ruff", "check", "--no-cache", *files]),
        job("mypy", ["mypy", f"--cache-dir={scratch / 'mypy'}", *files]),
    ]


class Tidy:
    """Runs clang-tidy."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.flags = ["-xc++", "-std=c++20", *include_flags(scratch), "-ferror-limit=0"]
        self.flags.append("-Wno-pragma-once-outside-header")
        self.tool = [clang_tool("clang-tidy"), "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        self.tool.append(f"--header-filter=^({scratch}|{ROOT})/")
        self.left_out = lacking_headers()
        self.load_plugin()

    def load_plugin(self) -> None:
        source, plugin = ROOT / "tools/own_code_only.cc", self.scratch / "plugin.so"
        found = all((CLANG_HEADERS / name).is_dir() for name in ("clang", "llvm"))
        if not found or not self.tool[0].endswith("-14"):
            self.left_out.append(source)
            return
        include = ["-isystem", str(CLANG_HEADERS)]
        output_of("g++", "-std=c++17", "-shared", "-fPIC", *include, str(source), f"-o{plugin}")
        self.flags += include
        self.tool.append(f"--load={plugin}")

    def check(self, files: list[str]) -> Result:
        unit = files[0]
        if len(files) > 1:
            handle, unit = tempfile.mkstemp(suffix=".cc", dir=self.scratch)
            with open(handle, "w") as out:
                out.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
        return run(title_of("clang-tidy", files), *self.tool, unit, "--", *self.flags)[0]

    def jobs(self, files: list[str]) -> list[Job]:
        kept = []
        for file in files:
            if any(Path(file).is_relative_to(path) for path in self.left_out):
                print("skip  clang-tidy", os.path.relpath(file, ROOT), "for lack of its headers")
            else:
                kept.append(file)
        return [partial(check_unit, self.check, COMPILE_ERROR, unit) for unit in units_of(kept)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--format", action="store_true", help="format in place, and check nothing")
    parser.add_argument("files", nargs="*", type=Path, help="by default, the whole project")
    arguments = parser.parse_args()
    for file in arguments.files:
        if not file.is_file():
            parser.error(f"{file} is not a file")

    files = [str(file.resolve()) for file in arguments.files or project_files()]
    cpp = [file for file in files if file.endswith(CPP_SUFFIXES)]
    cuda = [file for file in files if file.endswith(CUDA_SUFFIXES)]
    python = [file for file in files if file.endswith(".py")]
    # In a whole run, each header is checked through the sources that include it.
    checked = cpp if arguments.files else [file for file in cpp if file.endswith(".cc")]

    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        jobs = format_jobs(cpp + cuda, python, in_place=arguments.format)
        if not arguments.format:
            jobs += python_jobs(python, scratch)
        if not arguments.format and checked:
            jobs += Tidy(scratch).jobs(checked)
        if not arguments.format and not arguments.files:
            jobs.append(job("op reference", [sys.executable, "tools/op_reference.py", "--check"]))
            jobs.append(job("folders", [sys.executable, "tools/check_layers.py"]))
            comments = "tools/check_comments.py"
            jobs.append(job("reference comments", [sys.executable, comments]))
            jobs.append(job(comments, [sys.executable, "-m", "doctest", comments]))
        failures = run_all(jobs, scratch)
    if failures:
        print(f"lint: {failures} checks have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
