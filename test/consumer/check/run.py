"""Builds and runs test/consumer outside the checkout, in each way that the docs give."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cached_gcc
import stand_ins

PROJECT = Path(__file__).resolve().parent.parent
ROOT = PROJECT.parent.parent
# The flags of the project's own build, so that its objects serve.
OPTIMISED = ["--compilation_mode=opt", "--per_file_copt=^main.cc@-O0,-U_FORTIFY_SOURCE"]
PROOF = 'cc_library(name = "proof", srcs = ["proof.cc"], deps = ["@lamina//:lamina"])\n'
NO_MICROMAMBA = 77
PROOF_ALONE = ["--output_groups=compilation_outputs", "//:proof"]

Bazel = Callable[..., str]


class Skipped(Exception):
    pass


def run(*command: str | Path, folder: Path = ROOT, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def edit(path: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, lambda _: replacement, path.read_text(), flags=re.DOTALL)
    if count != 1:
        sys.exit(f"{path.name} has {count} matches of {pattern}")
    path.write_text(text)


def expect_success(output: str) -> None:
    if output != "Lamina works":
        raise subprocess.SubprocessError(f"the consumer printed: {output}")


class Consumers:
    def __init__(self, scratch: Path, bazel: str) -> None:
        self.scratch = scratch
        self.bazel = bazel
        self.abseil = stand_ins.abseil(scratch / "abseil")
        self.eigen = stand_ins.eigen(scratch / "eigen")

    @cached_property
    def git(self) -> str:
        """The arguments that name a commit of the checkout as it stands."""
        clone = self.scratch / "lamina"
        for name in run("git", "ls-files", "-z", "-co", "--exclude-standard").split("\0"):
            if (ROOT / name).is_file():
                (clone / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, clone / name)
        git = ["git", "-c", "user.name=Lamina", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for command in ("init --quiet", "add --all", "commit --quiet --message=Snapshot"):
            run(*git, *command.split(), folder=clone)
        commit = run("git", "rev-parse", "HEAD", folder=clone)
        return f'remote = "{clone.as_uri()}", commit = "{commit}"'

    @cached_property
    def package(self) -> Path:
        archive = run(ROOT / "dev", "package", self.scratch)
        run(
            "tar",
            "-xf",
            archive,
            "--one-top-level=prefix",
            "--strip-components=1",
            folder=self.scratch,
        )
        return self.scratch / "prefix"

    @cached_property
    def compilations(self) -> list[list[str]]:
        """The arguments with which the project's own build compiles the library."""
        run(ROOT / "dev", "bazel", "build", "//tools/package:lamina")
        query = "mnemonic(CppCompile, deps(//tools/package:lamina))"
        graph = json.loads(run(ROOT / "dev", "bazel", "aquery", "--output=jsonproto", query))
        return [action["arguments"][1:] for action in graph["actions"]]

    @cached_property
    def gcc(self) -> Path:
        """A compiler that knows the objects of the project's own build."""
        cache = self.scratch / "objects"
        cache.mkdir()
        compilations = self.compilations
        folder = run(ROOT / "dev", "bazel", "info", "execution_root")

        def remember(arguments: list[str]) -> None:
            at = arguments.index("-MD")
            key = cached_gcc.key_of(arguments[:at] + arguments[at + 3 :], folder)
            shutil.copyfile(Path(folder, cached_gcc.value_of("-o", arguments)), cache / key)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(remember, compilations))
        gcc = self.scratch / "gcc"
        command = shlex.join([sys.executable, "-S", cached_gcc.__file__, str(cache)])
        gcc.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        gcc.chmod(0o755)
        return gcc

    def project(self, name: str) -> Path:
        ignored = shutil.ignore_patterns("bazel-*", "check", "*.lock")
        return Path(shutil.copytree(PROJECT, self.scratch / name, ignore=ignored))

    @contextmanager
    def server(self, program: str | Path, folder: Path, **variables: str) -> Iterator[Bazel]:
        start = [program, "--nohome_rc", f"--output_base={folder}.out"]
        variables["CC"] = str(self.gcc)

        def bazel(command: str, *arguments: str) -> str:
            flags = ["--noshow_progress"]
            if command != "info":
                flags += ["--spawn_strategy=local", "--show_result=0"]
            return run(*start, command, *flags, *arguments, folder=folder, **variables)

        # It shows that Lamina depends on the project's own libraries.
        folders = {Path(cached_gcc.value_of("-c", each)).parent for each in self.compilations}
        sources = [path for each in folders for path in (ROOT / each).glob("*.[ch]*")]
        stand_ins.write(folder / "proof.cc", stand_ins.proof(sources))
        stand_ins.write(folder / "BUILD.bazel", stand_ins.LOAD + PROOF)
        try:
            yield bazel
        finally:
            run(*start, "shutdown", folder=folder, **variables)

    def workspace(self) -> None:
        """In full from git with the system's libraries, and in part from a folder with its own."""
        folder = self.project("workspace")
        file = folder / "WORKSPACE"
        local = file.read_text().replace('"../.."', f'"{ROOT}"')
        load = 'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")'
        edit(
            file, r"local_repository\(.*?\)", f'{load}\ngit_repository(name = "lamina", {self.git})'
        )
        if re.match(r"bazel 7", run(self.bazel, "--version")):
            stand_ins.write(folder / ".bazelrc", "common --noenable_bzlmod\n")
        with self.server(self.bazel, folder) as bazel:
            expect_success(bazel("run", *OPTIMISED, "//:main"))
            file.write_text(local)
            edit(
                file,
                r"lamina_deps\(\)",
                f'local_repository(name = "com_google_absl", path = "{self.abseil}")\n'
                f'local_repository(name = "eigen", path = "{self.eigen}")\n'
                'lamina_deps(absl = "@com_google_absl", eigen = "@eigen")',
            )
            bazel("build", *PROOF_ALONE)
            bazel("build", "--nobuild", "@lamina//backends/cuda")

    def modules7(self) -> None:
        self.modules("7.7.1", stand_ins.native_rules)

    def modules9(self) -> None:
        self.modules("9.0.0", lambda registry: stand_ins.own_rules(registry, self.gcc))

    def modules(self, version: str, add_rules: Callable[[Path], None]) -> None:
        """In part from a folder with the system's libraries, and in full from git with its own."""
        prefix = bazel_from_conda(version)
        folder = self.project(f"modules-{version}")
        file = folder / "MODULE.bazel"
        # Without this file, Bazel adds repositories of its own that need a network.
        (folder / "WORKSPACE").rename(folder / "WORKSPACE.bzlmod").write_text("")
        edit(file, r'"\.\./\.\."', f'"{ROOT}"')
        java = str(prefix / "lib/jvm")
        with self.server(prefix / "bin/bazel", folder, JAVA_HOME=java) as bazel:
            install_base = Path(bazel("info", "--noenable_bzlmod", "install_base"))
            registry = self.scratch / f"registry-{version}"
            flags = stand_ins.registry(registry, install_base)
            add_rules(registry)
            bazel("build", *flags, "--nobuild", "//:main", "@lamina//backends/cuda")
            edit(
                file,
                r"local_path_override\(.*?\)",
                f'git_override(module_name = "lamina", {self.git})\n'
                'bazel_dep(name = "abseil-cpp")\n'
                'bazel_dep(name = "eigen")\n'
                'lamina = use_extension("@lamina//bazel:extensions.bzl", "deps")\n'
                'lamina.use(absl = "@abseil-cpp", eigen = "@eigen")',
            )
            flags += [f"--override_module=abseil-cpp={self.abseil}"]
            flags += [f"--override_module=eigen={self.eigen}", *OPTIMISED]
            bazel("build", *flags, *PROOF_ALONE)
            expect_success(bazel("run", *flags, "//:main"))

    def cmake(self) -> None:
        symbols = run("nm", "--extern-only", "--demangle", self.package / "lib/liblamina.a")
        if re.search(r"\bEigen::", symbols):
            raise subprocess.SubprocessError("the library's Eigen would mix with a program's own")
        folder = self.project("cmake")
        run("cmake", "-S.", "-Bbuild", f"-DCMAKE_PREFIX_PATH={self.package}", folder=folder)
        run("cmake", "--build", "build", folder=folder)
        expect_success(run("build/main", folder=folder))

    def pkgconfig(self) -> None:
        folder = self.project("pkgconfig")
        path = f"{self.package}/lib/pkgconfig:{os.environ.get('PKG_CONFIG_PATH', '')}"
        flags = run("pkg-config", "--cflags", "--libs", "lamina", "eigen3", PKG_CONFIG_PATH=path)
        run("g++", "-std=c++20", "main.cc", *shlex.split(flags), "-o", "main", folder=folder)
        expect_success(run("./main", folder=folder))


def bazel_from_conda(version: str) -> Path:
    """Debian's Bazel is too old for modules."""
    try:
        return Path(run(ROOT / "tools/from_conda", f"bazel={version}"))
    except subprocess.CalledProcessError as error:
        if error.returncode == NO_MICROMAMBA:
            raise Skipped(f"it needs micromamba, to install Bazel {version}") from None
        raise


def main() -> int:
    ways = ["cmake", "pkgconfig", "workspace", "modules7", "modules9"]
    parser = argparse.ArgumentParser(prog="./dev consumers", description=__doc__)
    parser.add_argument("--bazel", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=ways)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        consumers = Consumers(Path(scratch), arguments.bazel)
        for way in arguments.only or ways:
            start, outcome, reason = time.monotonic(), "passed", ""
            try:
                getattr(consumers, way)()
            except Skipped as error:
                outcome, reason = "skipped", f": {error}"
            except subprocess.SubprocessError as error:
                outcome, reason = "failed", f": {error}"
            counts[outcome] += 1
            print(f"{way} {outcome} in {time.monotonic() - start:.0f} s{reason}", flush=True)
    skipped = f", skipped {counts['skipped']}" if counts["skipped"] else ""
    print(f"passed {counts['passed']} of {counts['passed'] + counts['failed']}{skipped}")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
