#!/usr/bin/env python3
"""Makes a program of the C++ in a Markdown page, and checks what it prints against the page.

Usage: pages.py extract PAGE SOURCE, or pages.py check PAGE PROGRAM. docs/testing.md has the rules.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHOWN = re.compile(r"^.*std::cout.*;\s*// (?:prints |(?=tensor\())(.*)$", re.MULTILINE)
MAIN = re.compile(r"(.*^)int main\(\) \{\n(.*^)\}\n", re.MULTILINE | re.DOTALL)
# The program prints this between two blocks.
SEPARATOR = "\x1e"


@dataclass
class Block:
    line: int
    code: str
    declarations: bool
    output: str | None = None

    def faults(self, printed: str) -> list[str]:
        if self.output is not None and printed != self.output:
            return [f"the page shows:\n{self.output}but the code prints:\n{printed}"]
        # `in` uses up an iterator, so the lines must come in order.
        lines = iter(printed.splitlines())
        return [
            f"the page shows `{shown}`, but the code prints:\n{printed}"
            for shown in SHOWN.findall(self.code)
            if shown not in lines
        ]


def blocks_of(page: str) -> list[Block]:
    text = Path(page).read_text(encoding="utf-8")
    blocks: list[Block] = []
    for fence in FENCE.finditer(text):
        kind, line = fence[1].split(), text.count("\n", 0, fence.start(2)) + 1
        if "fragment" in kind:
            continue
        if kind[:1] == ["cpp"] and (whole := MAIN.fullmatch(fence[2])):
            # Taking `main` apart lets the page's later blocks continue it.
            blocks.append(Block(line, whole[1], declarations=True))
            blocks.append(Block(line + whole[1].count("\n") + 1, whole[2], declarations=False))
        elif kind[:1] == ["cpp"]:
            blocks.append(Block(line, fence[2], "declarations" in kind))
        elif "output" in kind:
            if not blocks or blocks[-1].declarations or blocks[-1].output is not None:
                sys.exit(f"{page}:{line}: this output follows no block of statements")
            blocks[-1].output = fence[2]
    if all(block.declarations for block in blocks):
        sys.exit(f"{page} has no C++ to run")
    return blocks


def program(page: str) -> str:
    top, body = "", []
    for block in blocks_of(page):
        code = f"#line {block.line} {json.dumps(page)}\n{block.code}"
        if block.declarations:
            top += code
        else:
            body.append(code)
    between = f'std::cout << "\\x{ord(SEPARATOR):x}";\n'
    return f"{top}#include <iostream>\nint main() {{\n{between.join(body)}}}\n"


def check(page: str, binary: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        command = [Path(binary).absolute()]
        result = subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE)
    running = [block for block in blocks_of(page) if not block.declarations]
    faults = [
        f"{page}:{block.line}: {fault}"
        for block, printed in zip(running, result.stdout.decode().split(SEPARATOR), strict=True)
        for fault in block.faults(printed)
    ]
    print("\n".join(faults))
    return 1 if faults else 0


def main() -> int:
    action, page, other = sys.argv[1:]
    if action == "check":
        return check(page, other)
    Path(other).write_text(program(page), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
