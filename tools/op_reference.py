"""Writes docs/reference.md from the op headers that lamina.h includes.

It reads the headers line by line, and so relies on their being formatted.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parent.parent
PAGE = "docs/reference.md"
COMMAND = "python3 tools/op_reference.py"

HEADER = re.compile(r'^#include "lamina/(ops/.*)"', re.MULTILINE)
INTERNAL = re.compile(
    r"^namespace internal \{.*?^\}  // namespace internal\n", re.DOTALL | re.MULTILINE
)
PUBLIC = re.compile(r"^namespace lamina \{\n(.*)^\}  // namespace lamina", re.DOTALL | re.MULTILINE)
FOR_TOOLS = re.compile(r"^ *(#(\\\n|.)*|// (NOLINT|clang-format).*)\n| +// NOLINT.*", re.MULTILINE)
NOT_CODE = re.compile(r'"(\\.|[^"\\])*"|//.*')
TYPE = re.compile(r"(?:template <.*>\n)?(?:class|struct|enum class) (\w+)")
OPERATOR_MACRO = re.compile(r"LAMINA_OPERATOR\((\S+), (\w+)\)")
# A code span, which is kept as it is, or a character that Markdown could take for markup.
MARKUP = re.compile(r"(`[^`]*`)|(?<! )\*|\*(?! )|<(?=[A-Za-z/])|(?<=\])\(|^[-+>#](?= )")

OPENING = f"""\
<!-- Generated from the headers by `{COMMAND}`. Do not edit. -->

# Op reference

This page gives the signature of every op, with the comment from its header. Include
`"lamina/lamina.h"` to get all of them. [Tensors and ops](ops.md) explains the argument types and
the methods of `Tensor`, and [Accuracy](accuracy.md#equal-eigenvalues) describes `matrix_function`.
[`tridiagonal_solve`](../transforms/tridiagonal.h) is described in its own header.

```cpp
#include <iostream>

#include "lamina/lamina.h"
using namespace lamina;

int main() {{
  const auto [values, positions] = topk(tensor({{3, 9, 5}}), 2);
  std::cout << values << '\\n';     // tensor([9, 5], int64)
  std::cout << positions << '\\n';  // tensor([1, 2], int64)
}}
```
"""


@dataclass
class Group:
    """A comment and the declarations that follow it. Either may be empty."""

    comment: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)

    def names(self) -> list[str]:
        return list(dict.fromkeys(map(name_of, self.declarations)))


def depth_of(code: str) -> int:
    """How many brackets are still open at the end of `code`."""
    code = NOT_CODE.sub("", code)
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))


def statements(text: str) -> Iterator[str]:
    """Each blank line, line of comment, access label and whole declaration."""
    pending: list[str] = []
    for line in text.splitlines():
        pending.append(line)
        statement = "\n".join(pending)
        code = NOT_CODE.sub("", statement).strip()
        ends = not code or code.endswith((";", "}", ":")) or code.startswith("LAMINA_")
        if ends and depth_of(code) == 0:
            yield statement
            pending = []
    if pending:
        sys.exit(f"cannot find the end of this declaration: {pending[0]}")


def groups_of(text: str) -> list[Group]:
    groups = [Group()]
    for statement in statements(text):
        is_comment = statement.startswith("//")
        if not statement or (is_comment and groups[-1].declarations):
            groups.append(Group())
        if is_comment:
            groups[-1].comment.append(statement)
        elif statement:
            groups[-1].declarations.append(statement)
    return [group for group in groups if group.comment or group.declarations]


def name_of(declaration: str) -> str:
    if declared := TYPE.match(declaration):
        return declared[1]
    if OPERATOR_MACRO.match(declaration) or re.search(r"\boperator\b", declaration):
        return "operators"
    name = re.search(r"(\w+)(?:\(| =|;)", re.sub(r"^template <.*>\n", "", declaration))
    if name is None or name[1].startswith("LAMINA_"):
        sys.exit(f"cannot tell what this declares: {declaration}")
    return name[1]


def without_body(declaration: str) -> str:
    """A function's signature, without its body or a constructor's initialisers."""
    if declaration.endswith("}"):
        for start in re.finditer(r"\s+(\{|: )", declaration):
            if depth_of(declaration[: start.start()]) == 0:
                return declaration[: start.start()] + ";"
    return declaration


def public_part(definition: str) -> str:
    """A class or struct, with the signatures and comments of the members that users may name."""
    head, _, body = definition.removesuffix("};").partition("{\n")
    lines: list[str] = []
    public = not re.search(r"^class ", head, re.MULTILINE)
    for member in statements(body):
        text = member.strip()
        if text in ("public:", "protected:", "private:"):
            public = text == "public:"
        elif text.startswith("//") and "Lamina's own use" in text:
            public = False
        if public and not text.startswith("LAMINA_"):
            lines.append(without_body(member))
    return head + "{\n" + "\n".join(lines).rstrip() + "\n};"


def signature(declaration: str) -> str:
    if operator := OPERATOR_MACRO.match(declaration):
        return f"a {operator[1]} b".ljust(8) + f"// {operator[2]}(a, b)"
    if TYPE.match(declaration) and "{\n" in declaration:
        return public_part(declaration)
    return without_body(declaration).removeprefix("inline ")


def fenced(code: str) -> str:
    return f"```cpp fragment\n{code}\n```"


def prose(comment: list[str]) -> Iterator[str]:
    """A comment's paragraphs as Markdown. An indented paragraph is code."""
    lines = [line.removeprefix("//").removeprefix(" ") for line in comment]
    for filled, run in groupby(lines, key=bool):
        paragraph = list(run)
        if filled and paragraph[0].startswith("  "):
            yield fenced(dedent("\n".join(paragraph)))
        elif filled:
            yield MARKUP.sub(lambda found: found[1] or "\\" + found[0], " ".join(paragraph))


class Reference:
    """The page, built up one header at a time."""

    def __init__(self) -> None:
        self.index = ["| Header | Declares |", "|---|---|"]
        self.paragraphs: list[str] = []
        self.anchors: Counter[str] = Counter()

    def add_heading(self, level: int, title: str) -> str:
        """Returns the anchor that GitHub gives the heading."""
        self.paragraphs.append(f"{'#' * level} {title}")
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        repeats = self.anchors[anchor]
        self.anchors[anchor] += 1
        return f"#{anchor}-{repeats}" if repeats else f"#{anchor}"

    def add_header(self, header: str) -> None:
        text = (ROOT / header).read_text(encoding="utf-8")
        section = self.add_heading(2, f"`{header}`")
        opening = takewhile(lambda line: line.startswith("//"), text.splitlines())
        self.paragraphs += prose(list(opening))

        public = "\n".join(PUBLIC.findall(FOR_TOOLS.sub("", INTERNAL.sub("", text))))
        links: dict[str, str] = {}
        for names, groups in groupby(groups_of(public), key=Group.names):
            if names:
                anchor = self.add_heading(3, ", ".join(names))
                for name in names:
                    links.setdefault(name, f"[`{name}`]({anchor})")
            else:
                # A comment that stands alone is about what follows, so a rule ends the last entry.
                self.paragraphs.append("---")
            for group in groups:
                if names:
                    self.paragraphs.append(fenced("\n".join(map(signature, group.declarations))))
                self.paragraphs += prose(group.comment)
        if not links:
            sys.exit(f"found no declarations in {header}")
        self.index.append(f"| [`{header}`]({section}) | {', '.join(links.values())} |")

    def text(self) -> str:
        return OPENING + "\n" + "\n\n".join(["\n".join(self.index), *self.paragraphs]) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the page is out of date")
    arguments = parser.parse_args()

    reference = Reference()
    for header in HEADER.findall((ROOT / "lamina.h").read_text(encoding="utf-8")):
        reference.add_header(header)
    page = ROOT / PAGE
    if not arguments.check:
        page.write_text(reference.text(), encoding="utf-8")
    elif not page.is_file() or page.read_text(encoding="utf-8") != reference.text():
        print(f"{PAGE} is out of date. Run: {COMMAND}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
