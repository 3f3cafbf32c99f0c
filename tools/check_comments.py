"""Checks that each public name has a reference comment in its header.

A comment serves the declaration that it ends or precedes, and up to five more names that follow
with no blank line between. A class's comment serves its first members in that way. One comment
serves all overloads of a name, and the methods of Tensor that are named after a function. In a
class, nothing is public after "The rest is for Lamina's own use".
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from headers import ENTRY_POINTS, OPTIONAL_ENTRY_POINTS, ROOT, reachable

GROUP_LIMIT = 6
TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*)|/\*.*?\*/|(?P<blank>\n[ \t]*(?=\n))|\[\[.*?\]\]
    |(?P<directive>\#(?:\\\n|[^\n])*)
    |(?P<code>"(?:\\.|[^"\\])*"|\d[\w.']*|'(?:\\.|[^'\\])*'|\w+|::|->|\S)""",
    re.DOTALL | re.VERBOSE,
)
FOR_TOOLS = re.compile(r"// (NOLINT|clang-format|namespace)")
CLOSERS = {"(": ")", "[": "]", "{": "}"}
NOT_CALLS = {"alignas", "decltype", "explicit", "noexcept", "requires"}


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class Declaration:
    name: str
    line: int
    commented: bool


@dataclass
class Scope:
    prefix: str
    public: bool
    # The names that the last comment has served, or None if there is no comment to serve.
    group: set[str] | None = None

    def declare(self, name: str, line: int, commented: bool = False) -> Iterator[Declaration]:
        if not self.public:
            return
        if self.group is not None:
            self.group.add(name)
        commented |= self.group is not None and len(self.group) <= GROUP_LIMIT
        yield Declaration(self.prefix + name, line, commented)


def outline(words: list[str]) -> list[str]:
    """A declaration's words, less its templates' parameters and arguments."""
    kept: list[str] = []
    depth = 0
    for word in words:
        if "operator" in kept:
            break
        depth += word == "<"
        if depth == 0:
            kept.append(word)
        depth -= word == ">" and depth > 0
    return kept


def name_of(words: list[str]) -> str | None:
    """None for what declares nothing new. All operators count as one name."""
    if words[-2:] in (["=", "default"], ["=", "delete"]) or "override" in words:
        return None
    words = [word for word in outline(words) if word != "template"]
    if "operator" in words:
        return "operator"
    if not words or "~" in words or words[0] == "static_assert" or words[0].startswith("LAMINA_"):
        return None
    if words[0] in ("class", "struct", "friend", "using") and not {"(", "="} & set(words):
        return None
    if words[0] == "enum":
        return words[2 if words[1] == "class" else 1]
    for before, word in zip(words, words[1:], strict=False):
        if word in "([{=" and before.isidentifier() and before not in NOT_CALLS:
            return before
    return words[-1]


class Header:
    r"""The public declarations of a formatted header.

    >>> def bare(code):
    ...     found = Header("namespace lamina {\n" + code + "\n}\n").declarations()
    ...     return [each.name for each in found if not each.commented]
    >>> bare("// Both.\nint a();\nint b() { return {}; }\n\nint c(int = 1);\nint d;  // Its own.")
    ['c']
    >>> bare("// Too many.\n" + "".join(f"int f{i}();\n" for i in range(7)))
    ['f6']
    >>> bare("// NOLINTNEXTLINE\ntemplate <class T = int>\nstd::function<void(T)> f(T);")
    ['f']
    >>> bare("// A.\nclass A {\n int v;\n public:\n A() : v{1} {}\n\n int w{};\n private: int x;};")
    ['A::w']
    >>> bare("namespace internal {\nint a;\n}\nnamespace nn {\nstruct B;\nusing C = B;\n}")
    ['nn::C']
    >>> bare("#define LAMINA_A 1\nenum class E { kA };\nstruct S : T<int> {};")
    ['LAMINA_A', 'E', 'S']
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            Token(match.lastgroup, match[0], text.count("\n", 0, match.start()) + 1)
            for match in TOKEN.finditer(text)
            if match.lastgroup and not FOR_TOOLS.match(match[0])
        ][::-1]

    def declarations(self) -> list[Declaration]:
        return list(self.members(Scope("", public=True)))

    def skip_to(self, closer: str) -> None:
        while (text := self.tokens.pop().text) != closer:
            if text in CLOSERS:
                self.skip_to(CLOSERS[text])

    def members(self, scope: Scope, starts_private: bool = False) -> Iterator[Declaration]:
        visible = scope.public
        scope.public &= not starts_private
        while self.tokens and (token := self.tokens.pop()).text != "}":
            if token.kind == "blank":
                scope.group = None
            elif token.kind == "comment":
                scope.group = set()
                if "The rest is for Lamina's own use" in token.text:
                    visible = scope.public = False
            elif token.kind == "directive":
                macro = re.match(r"#define (LAMINA_\w+)", token.text)
                if macro and f"#undef {macro[1]}\n" not in self.text:
                    yield from scope.declare(macro[1], token.line)
            elif token.text in ("public", "protected", "private"):
                self.tokens.pop()
                scope.public = visible and token.text != "private"
            elif token.text != ";":
                self.tokens.append(token)
                yield from self.statement(scope)

    def statement(self, scope: Scope) -> Iterator[Declaration]:
        words: list[str] = []
        line = self.tokens[-1].line
        while (token := self.tokens.pop()).text != ";":
            if token.kind != "code":
                continue
            if token.text == "{":
                head = [word for word in outline(words) if word != "template"]
                if head[0] in ("namespace", "class", "struct"):
                    yield from self.block(scope, head, line)
                    return
            words.append(token.text)
            if token.text in CLOSERS:
                self.skip_to(CLOSERS[token.text])
                # A body ends a function, and a macro's use may have no semicolon.
                ends = token.text == "{" or words[0].startswith("LAMINA_")
                if ends and self.tokens[-1].text not in (",", "{", ";"):
                    break
        last = self.tokens[-1]
        trailing = last.kind == "comment" and last.line == token.line
        if trailing:
            self.tokens.pop()
        if name := name_of(words):
            yield from scope.declare(name, line, trailing)

    def block(self, scope: Scope, head: list[str], line: int) -> Iterator[Declaration]:
        if head[0] == "namespace":
            parts = [word for word in head[1:] if word not in ("lamina", "::")]
            prefix = scope.prefix + "".join(f"{part}::" for part in parts)
            yield from self.members(Scope(prefix, scope.public and "internal" not in parts))
            return
        yield from scope.declare(head[1], line)
        inner = Scope(f"{scope.prefix}{head[1]}::", scope.public)
        inner.group = None if scope.group is None else set()
        yield from self.members(inner, starts_private=head[0] == "class")


def main() -> int:
    found = [
        (header, declaration)
        for header in reachable(ENTRY_POINTS + OPTIONAL_ENTRY_POINTS)
        for declaration in Header((ROOT / header).read_text()).declarations()
    ]
    known = {declaration.name for _, declaration in found if declaration.commented}
    known |= {f"Tensor::{name}{suffix}" for name in known for suffix in ("", "_")}
    missing = [(header, each) for header, each in found if each.name not in known]
    for header, declaration in missing:
        print(f"{header}:{declaration.line}: {declaration.name} has no reference comment")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
