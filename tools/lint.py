"""Checks or formats the project's C++ and Python. `./dev lint` and `./dev format` run it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CPP_SUFFIXES = (".cc", ".h")
CORES = len(os.sched_getaffinity(0))
COMPILE_ERROR = re.compile(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: error: )", re.MULTILINE)
# It counts what clang-tidy found in system headers, and then dropped.
CLANG_TALLY = re.compile(r"^\d+ warnings? generated\.\n", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    title: str
    command: list[str]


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
        jobs.append(Job("clang-format", [clang_tool("clang-format"), *flags, *cpp]))
    if python:
        flags = [] if in_place else ["--diff"]
        jobs.append(Job("ruff format", ["ruff", "format", "--no-cache", *flags, *python]))
    return jobs


def python_jobs(files: list[str], scratch: Path) -> list[Job]:
    if not files:
        return []
    return [
        Job("ruff", ["ruff", "check", "--no-cache", *files]),
        Job("mypy", ["mypy", f"--cache-dir={scratch / 'mypy'}", *files]),
    ]


class Tidy:
    """Runs clang-tidy. Most of its time goes in headers, so it takes many sources as one unit."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        # Headers are included as "lamina/...".
        (scratch / "lamina").symlink_to(ROOT)
        self.flags = ["-xc++", "-std=c++20", f"-I{scratch}", f"-I{ROOT}", "-ferror-limit=0"]
        self.flags.append("-Wno-pragma-once-outside-header")
        for include in output_of("pkg-config", "--cflags-only-I", "eigen3").split():
            self.flags += ["-isystem", include.removeprefix("-I")]

    def job(self, files: list[str], *options: str) -> Job:
        unit = files[0]
        title = f"clang-tidy {os.path.relpath(unit, ROOT)}"
        if len(files) > 1:
            handle, unit = tempfile.mkstemp(suffix=".cc", dir=self.scratch)
            with open(handle, "w") as out:
                out.writelines(f'#include "{file}"  // NOLINT\n' for file in files)
            title += f" and {len(files) - 1} more"
        tidy = [clang_tool("clang-tidy"), "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        tidy.append(f"--header-filter=^({self.scratch}|{ROOT})/")
        return Job(title, [*tidy, *options, unit, "--", *self.flags])

    def units(self, files: list[str]) -> list[list[str]]:
        """Groups of sources that compile together. Those whose private names clash go apart."""
        if len(files) < 2:
            return [[file] for file in files]
        parsed = run(self.job(files, "--checks=-*,modernize-use-override"))
        blamed = set(COMPILE_ERROR.findall(parsed.stdout))
        if not blamed:
            return [files]
        apart = [file for file in files[1:] if file in blamed] or files[len(files) // 2 :]
        return self.units([file for file in files if file not in apart]) + self.units(apart)

    def jobs(self, files: list[str]) -> list[Job]:
        folders: dict[Path, list[str]] = {}
        for file in files:
            # A header is a unit of its own, which shows that it includes what it needs.
            place = Path(file).parent if file.endswith(".cc") else Path(file)
            folders.setdefault(place, []).append(file)
        with ThreadPoolExecutor(CORES) as pool:
            units = [unit for some in pool.map(self.units, folders.values()) for unit in some]
        return [self.job(unit) for unit in sorted(units, key=len, reverse=True)]


def run(job: Job) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        job.command,
        cwd=ROOT,
        check=False,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run_all(jobs: list[Job], scratch: Path) -> int:
    """Returns how many failed. A finding in a header is printed once, not once per source."""
    failures = 0
    seen: set[str] = set()
    with ThreadPoolExecutor(CORES) as pool:
        for job, result in zip(jobs, pool.map(run, jobs), strict=True):
            print("FAIL " if result.returncode else "ok   ", job.title, flush=True)
            if result.returncode == 0:
                continue
            failures += 1
            text = result.stdout.replace(f"{scratch}/lamina/", "").replace(f"{ROOT}/", "")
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
    python = [file for file in files if file.endswith(".py")]
    # In a whole run, each header is checked through the sources that include it.
    checked = cpp if arguments.files else [file for file in cpp if file.endswith(".cc")]

    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        jobs = format_jobs(cpp, python, in_place=arguments.format)
        if not arguments.format:
            jobs += python_jobs(python, scratch) + Tidy(scratch).jobs(checked)
        if not arguments.format and not arguments.files:
            jobs.append(Job("docs/ops.md", [sys.executable, "tools/check_ops_doc.py"]))
        failures = run_all(jobs, scratch)
    if failures:
        print(f"lint: {failures} of {len(jobs)} checks have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
