"""Stands in for gcc, so that a consumer's build of Lamina takes seconds and not minutes.

Usage: cached_gcc.py CACHE GCC_ARGUMENTS...

Each source is preprocessed with the caller's own flags, so a wrong include path, a missing header
or another definition shows as it would with gcc. If an object has been made from the same tokens
with the same code generation flags, that is the result. Otherwise gcc compiles it. ccache cannot
serve here: it hashes the headers' paths, which differ in each workspace.
"""

import hashlib
import os
import shutil
import subprocess
import sys

# These shape the tokens, the diagnostics or the paths, and so add nothing to the key.
WITH_VALUE = ("-iquote", "-isystem", "-I", "-MF", "-MT", "-o", "-c")
NOT_CODE = ("-D", "-U", "-I", "-W", "-M", "-isystem", "-frandom-seed", "-fno-canonical-system")


def value_of(flag: str, arguments: list[str]) -> str:
    return arguments[arguments.index(flag) + 1]


def key_of(arguments: list[str], folder: str | None = None) -> str:
    """It also writes the dependency file that the arguments ask for."""
    command = ["gcc", *arguments, "-E", "-P"]
    target = command.index("-o")
    # gcc would otherwise name no target in the dependency file.
    command[target : target + 2] = ["-MT", command[target + 1]] if "-MD" in command else []
    tokens = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    flags: dict[str, str] = {}
    for before, flag in zip(["", *arguments], arguments, strict=False):
        if before not in WITH_VALUE and flag not in WITH_VALUE and not flag.startswith(NOT_CODE):
            # Of two flags of one name, the later counts.
            name = flag.split("=")[0]
            flags.pop(name, None)
            flags[name] = flag
    return hashlib.sha256(" ".join(flags.values()).encode() + b"\0" + tokens).hexdigest()


def main() -> int:
    cache, *arguments = sys.argv[1:]
    if not {"-c", "-o"} <= set(arguments) or not value_of("-c", arguments).endswith(".cc"):
        os.execvp("gcc", ["gcc", *arguments])
    try:
        entry = os.path.join(cache, key_of(arguments))
    except subprocess.CalledProcessError as error:
        return error.returncode
    output = value_of("-o", arguments)
    if os.path.exists(entry):
        shutil.copyfile(entry, output)
        return 0
    print("compiling", value_of("-c", arguments), file=sys.stderr)
    status = subprocess.run(["gcc", *arguments], check=False).returncode
    if status == 0:
        os.replace(shutil.copyfile(output, f"{entry}.{os.getpid()}"), entry)
    return status


if __name__ == "__main__":
    sys.exit(main())
