"""What a Bazel project would download, made from what is on this system."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

# One with no repository only asks for a version, should something else need the module.
BAZEL_DEP = re.compile(r'^bazel_dep\(name = "([\w-]+)"(?!.*repo_name = None)', re.MULTILINE)
LOAD = 'load("@rules_cc//cc:defs.bzl", "cc_library")\n'
CC_RULES = ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"]
ABSEIL_INCLUDE = re.compile(r'^#include ["<]absl/(.*)\.h[">]', re.MULTILINE)


def pkg_config(*arguments: str) -> list[str]:
    return subprocess.check_output(["pkg-config", *arguments], text=True).split()


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as out:
        out.write(text)


def repository(folder: Path, module: str) -> Path:
    uses = 'bazel_dep(name = "rules_cc")\n' if module != "rules_cc" else ""
    write(folder / "MODULE.bazel", f'module(name = "{module}")\n{uses}')
    write(folder / "WORKSPACE", "")
    write(folder / "BUILD", "")
    return folder


def library(name: str, macro: str, more: str) -> str:
    """Whatever depends on it sees the macro."""
    visibility = '["//visibility:public"]'
    return (
        f'cc_library(name = "{name}", defines = ["{macro}"], visibility = {visibility}, {more})\n'
    )


def registry(folder: Path, install_base: Path) -> list[str]:
    """Returns the flags with which Bazel needs no registry, but for the modules' rules."""
    shutil.copytree(install_base / "platforms", folder / "platforms")
    (folder / "platforms/MODULE.bazel").unlink(missing_ok=True)
    names = BAZEL_DEP.findall((install_base / "embedded_tools/MODULE.bazel").read_text())
    flags = [f"--override_module={name}={repository(folder / name, name)}" for name in names]
    host = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")\n'
    write(folder / "platforms/MODULE.bazel", host)
    return flags


def native_rules(folder: Path) -> None:
    """Gives the registry's rules_cc the rules that Bazel 7 has built in."""
    write(folder / "rules_cc/cc/BUILD", "")
    for rule in CC_RULES:
        write(folder / "rules_cc/cc/defs.bzl", f"def {rule}(**kw):\n    native.{rule}(**kw)\n")


def own_rules(folder: Path, compiler: Path) -> None:
    """Gives it those of cc_rules.bzl, and what Bazel 9's own packages load."""
    cc = folder / "rules_cc/cc"
    rules = Path(__file__).with_name("cc_rules.bzl").read_text()
    write(cc / "defs.bzl", rules)
    write(cc / "tools.bzl", f'CC = "{compiler}"\n')
    for rule in ("cc_binary", "cc_library"):
        write(cc / f"{rule}.bzl", f'load(":defs.bzl", own = "{rule}")\n{rule} = own\n')
    target = 'load("//cc:defs.bzl", "toolchain")\n'
    target += 'toolchain(name = "%s", visibility = ["//visibility:public"])\n'
    write(cc / "BUILD", target % "current_cc_toolchain")
    write(cc / "private/toolchain/BUILD", target % "compiler")
    write(folder / "rules_shell/shell/BUILD", "")
    write(folder / "rules_shell/shell/sh_binary.bzl", "def sh_binary(**kw):\n    pass\n")


def abseil_target(header: str) -> tuple[str, str]:
    """The package and name of the target that has a header, such as "strings/match", in Abseil."""
    package, name = header.split("/")
    if package == "base" and name in ("attributes", "macros", "optimization", "thread_annotations"):
        return package, "core_headers"
    shared = package in ("strings", "synchronization", "time") and name not in (
        "cord",
        "str_format",
    )
    return package, package if shared else name


def abseil_macro(package: str, name: str) -> str:
    return f"OWN_ABSL_{package}_{name}".upper()


def abseil(folder: Path) -> Path:
    """Abseil's packages and targets, over the system's headers and libraries."""
    packages = defaultdict(set)
    for header in Path(*pkg_config("--variable=includedir", "absl_base")).glob("absl/*/*.h"):
        package, name = abseil_target(f"{header.parent.name}/{header.stem}")
        packages[package].add(name)
    modules = set(pkg_config("--list-package-names"))
    for package, names in packages.items():
        write(folder / "absl" / package / "BUILD", LOAD)
        for name in names:
            known = f"absl_{name}" in modules
            linkopts = pkg_config("--libs", f"absl_{name}") if known else []
            text = library(name, abseil_macro(package, name), f"linkopts = {linkopts}")
            write(folder / "absl" / package / "BUILD", text)
    return repository(folder, "abseil-cpp")


def eigen(folder: Path) -> Path:
    headers = Path(pkg_config("--cflags-only-I", "eigen3")[0].removeprefix("-I"))
    shutil.copytree(headers / "Eigen", folder / "Eigen")
    more = 'hdrs = glob(["Eigen/**"]), includes = ["."]'
    write(folder / "BUILD", LOAD + library("eigen", "OWN_EIGEN", more))
    return repository(folder, "eigen")


def proof(sources: list[Path]) -> str:
    """C++ that compiles only if Lamina takes from these stand-ins all that its sources include."""
    headers = {header for path in sources for header in ABSEIL_INCLUDE.findall(path.read_text())}
    macros = sorted({"OWN_EIGEN"} | {abseil_macro(*abseil_target(header)) for header in headers})
    return "".join(
        f"#ifndef {name}\n#error bazel/deps.bzl lacks {name}\n#endif\n" for name in macros
    )
