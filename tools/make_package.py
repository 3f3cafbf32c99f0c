"""Builds an archive with Lamina's headers, its library, and files for CMake and pkg-config."""

import argparse
import gzip
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

from headers import ENTRY_POINTS, ROOT, reachable

TARGET = "//tools/package:lamina"
# With these two, calls within the library are inlined as in a program.
PIC_FLAGS = ["--copt=-fPIC", "--copt=-fno-semantic-interposition"]
# These keep such a build apart from the ordinary one, which stays up to date.
PIC_FLAGS += ["--platform_suffix=pic", "--symlink_prefix=/"]
ABSEIL = ["function_ref", "hash", "inlined_vector", "int128", "span", "str_format", "strings"]
TEMPLATES = {
    "LaminaConfig.cmake": "lib/cmake/Lamina",
    "LaminaConfigVersion.cmake": "lib/cmake/Lamina",
    "lamina.pc": "lib/pkgconfig",
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def version() -> str:
    return str(re.findall(r'version = "(.*)"', (ROOT / "MODULE.bazel").read_text())[0])


def library(flags: list[str]) -> bytes:
    output_of(ROOT / "dev", "bazel", "build", *flags, TARGET)
    outputs = Path(output_of(ROOT / "dev", "bazel", "info", *flags, "bazel-bin"))
    return (outputs / "tools/package/liblamina.a").read_bytes()


def contents(flags: list[str]) -> dict[str, bytes]:
    files = {"lib/liblamina.a": library(flags)}
    for header in reachable(ENTRY_POINTS):
        files[f"include/lamina/{header}"] = (ROOT / header).read_bytes()
    abseil = output_of("pkg-config", "--modversion", "absl_base")
    values = {
        "VERSION": version(),
        "ABSL_VERSION": abseil,
        "ABSL_TARGETS": ";".join(f"absl::{name}" for name in ABSEIL),
        "ABSL_MODULES": ", ".join(f"absl_{name} = {abseil}" for name in ABSEIL),
    }
    for name, folder in TEMPLATES.items():
        text = (ROOT / f"tools/package/{name}.in").read_text()
        files[f"{folder}/{name}"] = re.sub(r"@(\w+)@", lambda m: values[m[1]], text).encode()
    return files


def write_archive(path: Path, folder: str, files: dict[str, bytes]) -> None:
    """Its files have the time of this call, so that a build that has older ones sees the change."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with gzip.open(draft, "wb", 6) as out, tarfile.open(fileobj=out, mode="w") as archive:
            for name, data in sorted(files.items()):
                entry = tarfile.TarInfo(f"{folder}/{name}")
                entry.size, entry.mtime = len(data), int(draft.stat().st_mtime)
                archive.addfile(entry, io.BytesIO(data))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev package",
        description=__doc__,
        epilog="Other flags, written as --name=value, go to Bazel. It prints the archive's path.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--pic", action="store_true", help="for linking into a shared library or a Python extension"
    )
    parser.add_argument("folder", nargs="?", type=Path, help="where it goes; by default, dist/")
    arguments, flags = parser.parse_known_args()
    if any(not flag.startswith("--") for flag in flags):
        parser.error(f"give one folder, and Bazel's flags as --name=value, not: {' '.join(flags)}")

    name = f"lamina-{version()}"
    system = f"{sys.platform}-{platform.machine()}{'-pic' if arguments.pic else ''}"
    path = (arguments.folder or ROOT / "dist").resolve() / f"{name}-{system}.tar.gz"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, name, contents(PIC_FLAGS + flags if arguments.pic else flags))
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"package: {path} was not written: {error}", file=sys.stderr)
        return 1
    print(path)
    return 0


if __name__ == "__main__":
    sys.exit(main())
