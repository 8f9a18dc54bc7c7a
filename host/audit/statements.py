"""What one C++ statement declares or calls, told from its shape alone."""

from collections.abc import Sequence
from typing import NamedTuple

_CLOSERS = {")": "(", "]": "[", "}": "{"}
_QUALIFIERS = frozenset(
    ("const", "constexpr", "static", "volatile", "typename", "struct", "extern", "inline", "register")
)
_NO_DECLARATION = frozenset(("return", "using", "typedef", "goto", "delete", "throw", "namespace"))


class Term(NamedTuple):
    """A token outside all brackets, or an opening bracket with what it holds."""

    text: str
    inside: Sequence[str] = ()


class Call(NamedTuple):
    function: str
    arguments: list[list[Term]]


def terms_of(tokens: Sequence[str]) -> list[Term]:
    """Fold every bracket into one term. A `<` is a bracket if it follows a name and finds its `>`."""
    ends = {}
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token in ("(", "[", "{") or (token == "<" and index > 0 and tokens[index - 1].isidentifier()):
            opened.append(index)
        elif token == ">" and opened and tokens[opened[-1]] == "<":
            ends[opened.pop()] = index
        elif token in _CLOSERS or token == ";":
            while opened and tokens[opened[-1]] == "<":
                opened.pop()
            if opened and token != ";":
                ends[opened.pop()] = index
    terms = []
    index = 0
    while index < len(tokens):
        end = ends.get(index, index)
        terms.append(Term(tokens[index], tokens[index + 1 : end]))
        index = end + 1
    return terms


def split(terms: Sequence[Term], separator: str = ",") -> list[list[Term]]:
    parts: list[list[Term]] = [[]]
    for term in terms:
        if term.text == separator:
            parts.append([])
        else:
            parts[-1].append(term)
    return [part for part in parts if part]


def declared_names(terms: Sequence[Term]) -> list[str]:
    """The names that a statement or a parameter declares: in `Type name`, each word after the type."""
    if not terms or terms[0].text in _NO_DECLARATION:
        return []
    words: list[str] = []
    previous = ""
    for term in terms:
        if term.text == "(" and words and term.inside[:1] in (["&"], ["*"]) and len(term.inside) == 2:
            if term is not terms[-1]:  # `T (&name)[N]`, and not the call `f(&name)`
                words.append(term.inside[1])
            break
        if term.text.isidentifier():
            if previous != "::" and term.text not in _QUALIFIERS:
                words.append(term.text)
        elif term.text not in ("::", "<", "*", "&", "...") and (previous, term.text) != ("decltype", "("):
            break
        previous = term.text
    if len(words) < 2:
        return []
    others = [next((t.text for t in part if t.text.isidentifier()), "") for part in split(terms)[1:]]
    return [words[-1], *filter(None, others)]


def call_in(terms: Sequence[Term]) -> Call | None:
    """The call that a statement consists of, if it is nothing but `space::function<...>(arguments)`."""
    if not terms or terms[-1].text != "(" or terms[0].text in _NO_DECLARATION or declared_names(terms):
        return None
    names = [term.text for term in terms[:-1] if term.text not in ("::", "<", "template")]
    if not names or not all(name.isidentifier() for name in names):
        return None
    return Call(names[-1], split(terms_of(terms[-1].inside)))
