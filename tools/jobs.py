"""Runs checks of the project's files on every core, and prints what they find."""

import os
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from headers import ROOT

CORES = len(os.sched_getaffinity(0))
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: error: )", re.MULTILINE)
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
