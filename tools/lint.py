"""Checks or formats the project's C++ and Python. `./dev lint` and `./dev format` run it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CPP_SUFFIXES = (".cc", ".h")
# These are only formatted: Clang 14 cannot read the CUDA toolkit's device code.
CUDA_SUFFIXES = (".cu", ".cuh")
CORES = len(os.sched_getaffinity(0))
CLANG_HEADERS = Path("/usr/lib/llvm-14/include")
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: error: )", re.MULTILINE)
PRIVATE_CODE = re.compile(r"^namespace \{$.*?^\}  // namespace$|^int main\(", re.DOTALL | re.M)
DEFINITION = re.compile(
    r"^(?:struct|class|enum class) (\w+)|^(?!using )\w[^(={/\n]*[ *&](\w+)(?:\[\w*\])?(?:\(| =|\{)",
    re.MULTILINE,
)
# It counts what clang-tidy found in system headers, and then dropped.
CLANG_TALLY = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    title: str
    status: int
    output: str


Job = Callable[[], list[Result]]


def run(title: str, *command: str) -> list[Result]:
    done = subprocess.run(
        command, cwd=ROOT, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return [Result(title, done.returncode, done.stdout)]


def job(title: str, command: list[str]) -> Job:
    return partial(run, title, *command)


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def project_files() -> list[Path]:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [ROOT / name for name in names.split("\0") if (ROOT / name).is_file()]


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


def cuda_headers() -> Path | None:
    """Those of the toolkit that bazel/cuda.bzl takes: CUDA 13, with cuDNN."""
    nvcc = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")
    include = Path(os.environ.get("CUDA_HOME") or nvcc.resolve().parent.parent) / "include"
    places = [include, Path("/usr/include"), *Path("/usr/include").glob("*-linux-gnu")]
    found = (include / "cccl").is_dir() and any((at / "cudnn_graph.h").exists() for at in places)
    return include if found and os.environ.get("LAMINA_CUDA") != "off" else None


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


class Tidy:
    """Runs clang-tidy. Most of its time goes in headers, so it takes many sources as one unit."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # Headers are included as "lamina/...".
        (scratch / "lamina").symlink_to(ROOT)
        self.flags = ["-xc++", "-std=c++20", f"-I{scratch}", f"-I{ROOT}", "-ferror-limit=0"]
        self.flags.append("-Wno-pragma-once-outside-header")
        for include in output_of("pkg-config", "--cflags-only-I", "eigen3", "ompi-c").split():
            self.flags += ["-isystem", include.removeprefix("-I")]
        self.tool = [clang_tool("clang-tidy"), "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        self.tool.append(f"--header-filter=^({scratch}|{ROOT})/")
        # The sources that need headers which this system lacks.
        self.left_out: list[Path] = []
        self.load_plugin()
        if cuda := cuda_headers():
            self.flags += ["-isystem", str(cuda)]
        else:
            self.left_out += [ROOT / "backends/cuda", ROOT / "test/cuda"]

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

    def check(self, files: list[str]) -> list[Result]:
        """Sources that do not compile together after all are checked again, apart."""
        unit = files[0]
        title = f"clang-tidy {os.path.relpath(unit, ROOT)}"
        if len(files) > 1:
            handle, unit = tempfile.mkstemp(suffix=".cc", dir=self.scratch)
            with open(handle, "w") as out:
                out.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
            title += f" and {len(files) - 1} more"
        [result] = run(title, *self.tool, unit, "--", *self.flags)
        blamed = set(COMPILE_ERROR.findall(result.output))
        if len(files) == 1 or not blamed:
            return [result]
        apart = [file for file in files[1:] if file in blamed] or files[len(files) // 2 :]
        return self.check([file for file in files if file not in apart]) + self.check(apart)

    def jobs(self, files: list[str]) -> list[Job]:
        folders: dict[Path, list[str]] = {}
        for file in files:
            if any(Path(file).is_relative_to(path) for path in self.left_out):
                print("skip  clang-tidy", os.path.relpath(file, ROOT), "for lack of its headers")
                continue
            # A header is a unit of its own, which shows that it includes what it needs.
            place = Path(file).parent if file.endswith(".cc") else Path(file)
            folders.setdefault(place, []).append(file)
        units = [unit for some in folders.values() for unit in without_clashes(some)]
        return [partial(self.check, unit) for unit in sorted(units, key=len, reverse=True)]


def run_all(jobs: list[Job], scratch: Path) -> int:
    """Returns how many failed. A finding in a header is printed once, not once per source."""
    failures = 0
    seen: set[str] = set()
    with ThreadPoolExecutor(CORES) as pool:
        for result in chain.from_iterable(pool.map(lambda each: each(), jobs)):
            print("FAIL " if result.status else "ok   ", result.title, flush=True)
            if result.status == 0:
                continue
            failures += 1
            text = result.output.replace(f"{scratch}/lamina/", "").replace(f"{ROOT}/", "")
            for finding in FINDING_START.split(CLANG_TALLY.sub("", text)):
                if finding not in seen:
                    print(finding, end="", flush=True)
                seen.add(finding)
    return failures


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
            jobs.append(job("docs/ops.md", [sys.executable, "tools/check_ops_doc.py"]))
            comments = "tools/check_comments.py"
            jobs.append(job("reference comments", [sys.executable, comments]))
            jobs.append(job(comments, [sys.executable, "-m", "doctest", comments]))
        failures = run_all(jobs, scratch)
    if failures:
        print(f"lint: {failures} checks have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
