"""Has other compilers than the build's read every source, with its warnings as errors."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from headers import ROOT
from jobs import Job, Result, output_of, project_files, run, run_all
from units import check_unit, include_flags, lacking_headers, title_of, units_of

COMPILERS = ["g++-14", "clang++-19"]
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: (?:fatal )?error: ", re.MULTILINE)
# Bazel does not build these, and they need headers that nothing else does.
NOT_BUILT = [ROOT / "bench/rivals", ROOT / "tools/own_code_only.cc"]
# Bazel writes the header that this includes.
NOT_BUILT += [ROOT / "test/compiler/export/export_test.cc"]
# What the BUILD files define for a few sources.
DEFINES = ["-DNDEBUG", "-DLAMINA_HAS_AVX_LOOPS", '-DLAMINA_CUDA_MISSING=""']
# The inner loops are also built for these, and take other branches then.
LOOPS = ROOT / "backends/cpu/simd"
INSTRUCTION_SETS = ["x86-64-v3", "x86-64-v4"]


def warnings(compiler: str) -> list[str]:
    rules = (ROOT / "bazel/rules.bzl").read_text()
    if "clang" not in compiler:
        rules = re.sub(r'"//bazel:clang": .*', "", rules)
    flags = re.findall(r'"(-W[\w-]+)"', rules)
    # g++ keeps this one for headers, and takes all that follows a #line for one.
    return [*flags, "-Wno-subobject-linkage"]


def command_of(compiler: str) -> list[str]:
    """A g++ that the system lacks, such as g++-14, comes from conda-forge."""
    version = re.fullmatch(r"g\+\+-(\d+)", compiler)
    if shutil.which(compiler):
        return [compiler]
    if not version:
        sys.exit(f"syntax: there is no {compiler}")
    try:
        prefix = output_of(
            str(ROOT / "tools/from_conda"), f"gxx_impl_linux-64={version[1]}"
        ).strip()
    except subprocess.CalledProcessError:
        sys.exit(f"syntax: there is no {compiler}")
    # It is made to read an old C library of its own, and none of the system's headers.
    system = ["--sysroot=/", "-idirafter", "/usr/include/x86_64-linux-gnu"]
    return [f"{prefix}/bin/x86_64-conda-linux-gnu-g++", *system]


def check(name: str, command: list[str], scratch: Path, files: list[str]) -> Result:
    """The sources are joined, not included, since compilers spare a header some warnings."""
    handle, unit = tempfile.mkstemp(suffix=".cc", dir=scratch)
    with open(handle, "w") as out:
        out.writelines(f'#line 1 "{file}"\n{Path(file).read_text()}\n' for file in files)
    return run(title_of(name, files), *command, unit)[0]


def jobs_of(compiler: str, flags: list[str], files: list[str], scratch: Path) -> list[Job]:
    command = [*command_of(compiler), *warnings(compiler), *flags]
    loops = [file for file in files if Path(file).parent == LOOPS]
    ways = [(compiler, command, files)]
    if os.uname().machine == "x86_64":
        ways += [(f"{compiler} {to}", [*command, f"-march={to}"], loops) for to in INSTRUCTION_SETS]
    return [
        partial(check_unit, partial(check, name, words, scratch), COMPILE_ERROR, unit)
        for name, words, sources in ways
        for unit in units_of(sources)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev syntax", description=__doc__)
    parser.add_argument(
        "--compiler", action="append", help=f"by default, {' and '.join(COMPILERS)}"
    )
    parser.add_argument("files", nargs="*", type=Path, help="by default, every source")
    arguments = parser.parse_args()
    for file in arguments.files:
        if not file.is_file() or file.suffix != ".cc":
            parser.error(f"{file} is not a C++ source")

    left_out = NOT_BUILT + lacking_headers()
    files = [str(file.resolve()) for file in arguments.files] or [
        str(file)
        for file in project_files()
        if file.suffix == ".cc" and not any(file.is_relative_to(path) for path in left_out)
    ]
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        flags = ["-std=c++20", "-fsyntax-only", *DEFINES, *include_flags(scratch)]
        compilers = arguments.compiler or COMPILERS
        jobs = [job for each in compilers for job in jobs_of(each, flags, files, scratch)]
        failures = run_all(jobs, scratch)
    if failures:
        print(f"syntax: {failures} units have errors")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
