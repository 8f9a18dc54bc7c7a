"""C++ text as the tokens and pragma lines that synthesis would see, each with its line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_COMMENT = r"//(?:\\[ \t]*\n|[^\n])*|/\*.*?(?:\*/|\Z)"
_STRING = r'"(?:\\.|[^"\\\n])*"?'
_LEXEME = re.compile(
    rf"""(?P<blank>{_COMMENT}|\\[ \t]*\n|\s+)
      | (?P<directive>\#(?:{_COMMENT}|{_STRING}|\\[ \t]*\n|[^\n])*)
      | _Pragma\s*\(\s*"(?P<operator>(?:\\.|[^"\\\n])*)"\s*\)
      | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{{0,16}})\(.*?(?:\)(?P=fence)"|\Z)
      | {_STRING} | '(?:\\.|[^'\\\n])*'? | \d[\w.']* | \w+ | :: | -> | << | [<>=!]= | \.\.\. | .""",
    re.DOTALL | re.VERBOSE,
)
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|{_COMMENT}", re.DOTALL)
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_DIRECTIVE = re.compile(r"#\s*(\w*)\s*(.*)", re.DOTALL)
_CONDITION = re.compile(r"(!?)\s*(?:defined\b\s*)?\(?\s*(\w+)\s*\)?")
_TRUE_IN_SYNTHESIS = {"0": False, "1": True, "__SYNTHESIS__": True, "CONVLOOM_STAND_INS": False}


class Token(NamedTuple):
    text: str  # a whole pragma line is one token, and the only kind to start with "#"
    line: int
    start: int = 0  # these two in the file's text
    end: int = 0


@dataclass(frozen=True, slots=True)
class Source:
    tokens: tuple[Token, ...]
    includes: tuple[str, ...]  # those in quotes
    macros: frozenset[str]


class _Conditional(NamedTuple):
    active: bool
    settled: bool  # no later branch is read


def read_source(text: str, *, every_branch: bool = True) -> Source:
    """Where an `#if` cannot be decided, this reads every branch of it, or else only the first."""
    tokens, includes, macros = [], [], set()
    conditionals = [_Conditional(active=True, settled=True)]
    for token in lexemes(text.replace("\r\n", "\n")):
        directive = _DIRECTIVE.match(token.text)
        keyword, rest = directive.groups() if directive else (None, "")
        if keyword in ("if", "ifdef", "ifndef", "elif", "else"):
            opens = keyword.startswith("if")
            if opens or len(conditionals) > 1:
                settled = not conditionals[-1].active if opens else conditionals.pop().settled
                holds = _decide(keyword, rest)
                taken = holds is True or (holds is None and not every_branch)
                conditionals.append(_Conditional(not settled and holds is not False, settled or taken))
        elif keyword == "endif" and len(conditionals) > 1:
            conditionals.pop()
        elif not conditionals[-1].active:
            continue
        elif keyword in (None, "pragma"):
            tokens.append(token)
        elif keyword == "include":
            includes += re.findall(r'^"([^"]+)"', rest)
        elif keyword == "define":
            macros.update(re.findall(r"^\w+", rest))
    return Source(tuple(tokens), tuple(includes), frozenset(macros))


def lexemes(text: str) -> Iterator[Token]:
    """Every token and directive, whichever branch of an `#if` it is in."""
    line = 1
    for match in _LEXEME.finditer(text):
        if match["directive"]:
            joined = _CONTINUATION.sub("", match[0])
            yield Token(
                _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", joined).strip(), line, *match.span()
            )
        elif match["operator"] is not None:
            yield Token(f"#pragma {match['operator']}", line, *match.span())
        elif not match["blank"]:
            yield Token(match[0], line, *match.span())
        line += match[0].count("\n")


def _decide(keyword: str, condition: str) -> bool | None:
    if keyword == "else":
        return True
    match = _CONDITION.fullmatch(condition)
    if match is None or match[2] not in _TRUE_IN_SYNTHESIS:
        return None
    return _TRUE_IN_SYNTHESIS[match[2]] != (keyword == "ifndef" or match[1] == "!")
