"""The nesting of a C++ file: its functions, loops and statements, and the names in scope at each pragma.

This is no compiler. It reads just enough to place a pragma, in one pass, and needs no headers.
"""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from convloom.host.audit.statements import Term, declared_names, split, terms_of
from convloom.host.audit.tokens import Token


class Kind(enum.Enum):
    NAMESPACE = enum.auto()  # the file too
    CLASS = enum.auto()
    FUNCTION = enum.auto()
    LAMBDA = enum.auto()
    LOOP = enum.auto()
    BRANCH = enum.auto()
    BRACES = enum.auto()
    VALUES = enum.auto()  # an initializer


_CODE = (Kind.FUNCTION, Kind.LAMBDA, Kind.LOOP, Kind.BRANCH, Kind.BRACES)
_CONTROL = {"for": Kind.LOOP, "while": Kind.LOOP, "if": Kind.BRANCH, "switch": Kind.BRANCH}
_BARE_CONTROL = {"do": Kind.LOOP, "else": Kind.BRANCH}
_LABELS = ("case", "default", "public", "protected", "private")
_NOT_FUNCTIONS = ("__attribute__", "alignas", "decltype")


class Declaration(NamedTuple):
    position: int  # among the file's tokens
    line: int
    constant: bool


class Statement(NamedTuple):
    terms: list[Term]
    line: int


class PragmaLine(NamedTuple):
    text: str
    line: int
    position: int
    braced: bool  # false between a loop's head and its brace


@dataclass(eq=False, slots=True)
class Block:
    kind: Kind
    file: str
    line: int
    parent: "Block | None" = None
    name: str = ""  # of a function; or the keyword of a loop or branch
    braced: bool = True
    parameters: list[str] = field(default_factory=list)
    names: dict[str, Declaration] = field(default_factory=dict)
    items: "list[Block | Statement | PragmaLine]" = field(default_factory=list)

    @property
    def holds_code(self) -> bool:
        return self.kind in _CODE

    def outwards(self) -> "Iterator[Block]":
        block: Block | None = self
        while block is not None:
            yield block
            block = block.parent

    def children(self) -> "list[Block]":
        return [item for item in self.items if isinstance(item, Block)]

    def inwards(self) -> "Iterator[Block]":
        waiting = [self]
        while waiting:
            yield (block := waiting.pop())
            waiting += reversed(block.children())


class Outline(NamedTuple):
    root: Block
    unmatched_brace: int | None  # its line


def outline(file: str, tokens: Sequence[Token]) -> Outline:
    reader = _Reader(file)
    for position, token in enumerate(tokens):
        if token.text == "}" and not reader.interrupted:
            return Outline(reader.root, token.line)
        reader.take(token, position)
    unclosed = [block.line for block in reader.block.outwards() if block.braced and block.parent]
    return Outline(reader.root, unclosed[0] if unclosed else None)


class _Reader:
    def __init__(self, file: str) -> None:
        self.root = self.block = Block(Kind.NAMESPACE, file, 1)
        self.words: list[str] = []  # of the statement so far
        self.start = Token("", 1)
        self.depth = 0  # of its parentheses
        self.interrupted: list[tuple[list[str], Token, int]] = []  # those three, for each open brace

    def take(self, token: Token, position: int) -> None:
        if token.text.startswith("#"):
            self.block.items.append(PragmaLine(token.text, token.line, position, self.block.braced))
        elif token.text == "{":
            self._open_brace(token, position)
        elif token.text == "}":
            self._close_brace(position)
        elif token.text == ";" and self.depth == 0:
            self._end_statement(position)
            self._leave_braceless()
        elif self.block.kind != Kind.VALUES:
            self._add_word(token, position)

    def _add_word(self, token: Token, position: int) -> None:
        # A function is found by its name, which is seldom on the line of its template parameters.
        if not self.words or (token.text == "(" and self.words[0] == "template" and "(" not in self.words):
            self.start = token
        self.words.append(token.text)
        self.depth = max(0, self.depth + (token.text == "(") - (token.text == ")"))
        first = self.words[0]
        if self.depth > 0:
            return
        if token.text == ":" and (len(self.words) == 2 or first in _LABELS):
            self.words = []
        elif self.block.holds_code and first in _BARE_CONTROL:
            self._enter(_BARE_CONTROL[first], first, braced=False)
        elif self.block.holds_code and first in _CONTROL and token.text == ")":
            last = self.block.items[-1] if self.block.items else None
            if first == "while" and isinstance(last, Block) and last.name == "do":
                return  # the end of that loop, not a new one
            clauses = split(terms_of(terms_of(self.words)[-1].inside), ";")
            self._enter(_CONTROL[first], first, braced=False)
            for clause in clauses[:1]:
                self._declare(clause, position)

    def _enter(self, kind: Kind, name: str = "", *, braced: bool = True) -> None:
        block = Block(kind, self.block.file, self.start.line, self.block, name, braced)
        self.block.items.append(block)
        self.block, self.words, self.depth = block, [], 0

    def _open_brace(self, token: Token, position: int) -> None:
        self.interrupted.append((self.words, self.start, self.depth))
        if not self.words and not self.block.braced:
            self.block.braced = True
            return
        if not self.words:
            self.start = token
        # Settled early, or a long list of lists would be read again at each inner brace.
        is_value = self.block.kind == Kind.VALUES or self.words[-1:] in (["="], [","], ["("])
        terms = [] if is_value else terms_of(self.words)
        kind = self._kind_of_brace(terms)
        self._enter(kind)
        if kind in (Kind.FUNCTION, Kind.LAMBDA, Kind.CLASS):
            self._declare_parameters(terms, position)

    def _kind_of_brace(self, terms: list[Term]) -> Kind:
        heads = [term.text for term in terms]
        if not terms:
            return Kind.BRACES if self.block.holds_code and not self.words else Kind.VALUES
        if "(" not in heads and not {"struct", "class", "union"}.isdisjoint(heads):
            return Kind.CLASS
        if self.block.holds_code or ("=" in heads and "operator" not in heads):
            is_lambda = "[" in heads and (heads[-1] in ("(", "mutable") or "->" in heads)
            return Kind.LAMBDA if is_lambda else Kind.VALUES
        if "(" in heads:
            initializes_member = ":" in heads and heads[-1] not in ("(", "{")
            return Kind.VALUES if initializes_member else Kind.FUNCTION
        return Kind.NAMESPACE if "namespace" in heads or heads[0] == "extern" else Kind.VALUES

    def _declare_parameters(self, terms: list[Term], position: int) -> None:
        block = self.block
        name = ""
        for term in terms:
            if term.text == "<" and name == "template":
                for parameter in split(terms_of(term.inside)):
                    words = [word.text for word in takewhile(lambda word: word.text != "=", parameter)]
                    block.names.update(dict.fromkeys(words, Declaration(position, block.line, constant=True)))
            elif (
                term.text == "("
                and name not in _NOT_FUNCTIONS
                and (block.kind == Kind.LAMBDA or not block.name)
            ):
                block.name = name
                for parameter in split(terms_of(term.inside)):
                    block.parameters += declared_names(parameter)
            elif term.text.isidentifier():
                name = term.text
        for name in block.parameters:
            block.names[name] = Declaration(position, block.line, constant=False)

    def _close_brace(self, position: int) -> None:
        self._end_statement(position)
        self._leave_braceless()
        kind = self.block.kind
        self.block = self.block.parent or self.root
        words, start, depth = self.interrupted.pop()
        if kind in (Kind.VALUES, Kind.LAMBDA):
            words += ["{", "}"]
            self.words, self.start, self.depth = words, start, depth
        else:
            self._leave_braceless()

    def _end_statement(self, position: int) -> None:
        if self.words:
            terms = terms_of(self.words)
            self.block.items.append(Statement(terms, self.start.line))
            self._declare(terms, position)
        self.words, self.depth = [], 0

    def _leave_braceless(self) -> None:
        while not self.block.braced and self.block.parent:
            self.block = self.block.parent

    def _declare(self, terms: list[Term], position: int) -> None:
        constant = any(term.text in ("const", "constexpr") for term in terms)
        names = declared_names(terms)
        if terms[0].text == "using" and len(terms) > 2:
            names, constant = [terms[1].text], True
        for name in names:
            self.block.names.setdefault(name, Declaration(position, self.start.line, constant))
