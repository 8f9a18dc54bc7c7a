"""Plants probes in the text of a C++ file: at each function, statement, loop, process and pragma.

Every line keeps its number, so that the compiler's messages still hold for the user's file.
"""

from collections.abc import Container
from itertools import pairwise

from convloom.host.audit.pragmas import Pragma, parse_pragma, split_pragma
from convloom.host.audit.probes import macro, number, variable_probe
from convloom.host.audit.sources import Location, PlainArray, ProcessCall, Sources
from convloom.host.audit.statements import Term, call_in, declared_names, terms_of
from convloom.host.audit.tokens import Token, lexemes

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_MOST_NESTING = 7  # the unrolled loops that a frame in places.hpp can count
_SCOPES = ("namespace", "struct", "class", "union", "enum")
_LOOP_MARKS = ("pipeline", "unroll", "dataflow")
_TOO_SMALL_FOR_A_RAM = ("", "1", "2")


def plant(text: str, file: str, sources: Sources, dropped: Container[Location]) -> str:
    """`dropped` are the pragmas that the vendor's tool would ignore. What is learned goes into `sources`."""
    return _Planter(text, file, sources, dropped).planted()


def _is_code_or_hls_pragma(token: Token) -> bool:
    return not token.text.startswith("#") or split_pragma(token.text) is not None


def _partners(words: list[str]) -> dict[int, int]:
    partners = {}
    opened: list[int] = []
    for index, word in enumerate(words):
        if word in _CLOSERS:
            opened.append(index)
        elif opened and word == _CLOSERS[words[opened[-1]]]:
            partners[opened.pop()] = index
    return partners


def _may_multiply(words: list[str]) -> bool:
    """Whether there is a product or a call."""
    return any(
        word in ("*", "(") and (before.isidentifier() or before == ">" or (word == "*" and before in ")]"))
        for before, word in pairwise(words)
    )


class _Planter:
    """Each method that reads a statement takes the index of its first token, and returns that of the next."""

    def __init__(self, text: str, file: str, sources: Sources, dropped: Container[Location]) -> None:
        self.text, self.file, self.sources, self.dropped = text, file, sources, dropped
        self.tokens = list(filter(_is_code_or_hls_pragma, lexemes(text)))
        self.words = [token.text for token in self.tokens]
        self.partners = _partners(self.words)
        self.edits: list[tuple[int, int, str]] = []

    def planted(self) -> str:
        self._find_functions()
        pieces, position = [], 0
        for start, end, text in sorted(self.edits, key=lambda edit: edit[:2]):
            pieces += [self.text[position:start], text, "\n" * self.text.count("\n", start, end)]
            position = end
        return "".join(pieces) + self.text[position:]

    def _word(self, index: int) -> str:
        return self.words[index] if index < len(self.words) else "}"

    def _past(self, index: int) -> int:
        return self.partners.get(index, index) + 1

    def _site(self, index: int) -> int:
        return self.sources.site(self.file, self.tokens[index].line)

    def _before(self, index: int, probe: str) -> None:
        self.edits.append((self.tokens[index].start, self.tokens[index].start, probe))

    def _after(self, index: int, probe: str) -> None:
        self.edits.append((self.tokens[index].end, self.tokens[index].end, probe))

    def _pragma(self, index: int) -> Pragma | None:
        line = self.tokens[index].line
        if not self.words[index].startswith("#") or Location(self.file, line) in self.dropped:
            return None
        return parse_pragma(self.words[index], self.file, line)

    def _own_pragmas(self, brace: int, with_off: bool = False) -> dict[str, Pragma]:
        pragmas = {}
        index = brace + 1
        while self._word(brace) == "{" and self._word(index) != "}":
            if (pragma := self._pragma(index)) and (with_off or "off" not in pragma.options):
                pragmas[pragma.name] = pragma
            index = self._past(index)
        return pragmas

    def _find_functions(self) -> None:
        start = index = 0
        while index < len(self.words):
            word = self.words[index]
            if word == "{":
                head = [term.text for term in terms_of(self.words[start:index])]
                is_values = "=" in head and "operator" not in head
                if is_values or "constexpr" in head:  # a constant expression may not call a probe
                    if "Rom" in head:
                        self._brace_table(index)
                    index = self._past(index) - 1
                elif "(" in head and not any(scope in head for scope in _SCOPES):
                    if self.words[index - 1].isidentifier() and ":" in head:  # a member's initializer
                        index = self._past(index)
                        continue
                    self._after(index, macro("FUNCTION", self._site(index)))
                    if "dataflow" in self._own_pragmas(index):
                        self.sources.regions.add(head[head.index("(") - 1])
                    index = self._block(index, 0) - 1
            if word in ("{", "}", ";"):
                start = index + 1
            index = self._past(index) if word == "(" else index + 1

    def _block(self, brace: int, nesting: int) -> int:
        is_region = "dataflow" in self._own_pragmas(brace)
        if is_region:
            self._after(brace, macro("REGION"))
        index = brace + 1
        while self._word(index) != "}":
            if not self.words[index].startswith("#"):
                index = self._statement(index, nesting, "AT", is_region)
                continue
            if pragma := self._pragma(index):
                self.sources.pragmas[self._site(index)] = pragma
                if probe := variable_probe(pragma, self._site(index)):
                    self.edits.append((self.tokens[index].start, self.tokens[index].end, probe))
            index += 1
        return index + 1

    def _statement(self, index: int, nesting: int, marker: str = "AT_LONE", in_region: bool = False) -> int:
        index = self._past_labels(index)
        word = self._word(index)
        if word == "{":
            return self._block(index, nesting)
        if word == "}":
            return index
        self._before(index, macro(marker, self._site(index), nesting))
        if word in ("for", "while"):
            return self._loop(index, self._past(index + 1), nesting)
        if word == "do":
            return self._end_of_simple(self._loop(index, index + 1, nesting)) + 1
        if word in ("if", "switch"):
            index = self._statement(self._past(index + 1), nesting)
            is_else = word == "if" and self._word(index) == "else"
            return self._statement(index + 1, nesting) if is_else else index
        end = self._end_of_simple(index)
        if self._word(end) != ";":
            return end
        self._simple(index, end, in_region)
        return end + 1

    def _past_labels(self, index: int) -> int:
        while True:
            word = self._word(index)
            if word.startswith("#"):
                index += 1
            elif word == "case" and ":" in self.words[index:]:
                index = self.words.index(":", index) + 1
            elif word.isidentifier() and self._word(index + 1) == ":":
                index += 2
            else:
                return index

    def _end_of_simple(self, index: int) -> int:
        while self._word(index) not in (";", "}"):
            index = self._past(index)
        return index

    def _loop(self, keyword: int, body: int, nesting: int) -> int:
        if self._word(body) != "{":
            self._after(min(body, len(self.words)) - 1, "{" + macro("ROLLED", self._site(keyword), False))
            end = self._statement(body, nesting)
            self._after(min(end, len(self.words)) - 1, "}")
            return end
        pragmas = self._own_pragmas(body)
        if pipeline := pragmas.get("pipeline"):
            flushes = pipeline.options.get("style") in ("flp", "frp")
            self._before(keyword, macro("PIPELINE", self._site(keyword)))
            self._after(body, macro("ITERATION", number(pipeline, "ii", 1), flushes))
        elif "unroll" not in pragmas or "factor" in pragmas["unroll"].options:
            is_marked = not self._own_pragmas(body, with_off=True).keys().isdisjoint(_LOOP_MARKS)
            self._after(body, macro("ROLLED", self._site(keyword), is_marked))
        elif self.words[keyword + 4 : keyword + 5] == ["="] and nesting < _MOST_NESTING:  # `for (int i =`
            self._after(body, macro("UNROLLED", nesting, self.words[keyword + 3]))
            nesting += 1
        return self._block(body, nesting)

    def _simple(self, first: int, end: int, in_region: bool) -> None:
        site = self._site(first)
        terms = terms_of(self.words[first:end])
        heads = [term.text for term in terms]
        if not {"=", "return"}.isdisjoint(heads) and not {"constexpr", "using"}.intersection(heads):
            self._mark_arms(first, end)
        if names := declared_names(terms):
            self.sources.declarations.setdefault(site, []).extend(names)
            if "Rom" in heads and "{" in heads:
                self._brace_table(self.words.index("{", first))
            if "Stream" in heads or "constexpr" in heads:
                return
            for name in names:
                if in_region and not {"Array", "const"}.intersection(heads):
                    self._after(end, macro("WATCH", name, site))
                elif not self._is_wires(name, terms[heads.index(name) + 1 :] if name in heads else [], end):
                    self.sources.unpartitioned.append(PlainArray(name, site))
        elif in_region and (call := call_in(terms)):
            configs = [word for term in terms if term.text == "<" for word in term.inside]
            name = configs[0] if configs and configs[0].isidentifier() else call.function
            arguments = tuple(term.text for argument in call.arguments for term in argument)
            self.sources.calls[site] = ProcessCall(name, call.function, arguments)
            self._before(first, macro("PROCESS", site))
            self._after(end, macro("PROCESS_END"))

    def _mark_arms(self, first: int, end: int) -> None:
        """Only where both arms of a `?:` may multiply, or nothing could be taken for the other's."""
        for question in (index for index in range(first, end) if self.words[index] == "?"):
            colon, open_questions = question, 1
            while open_questions and (colon := self._past(colon)) < end:
                open_questions += {"?": 1, ":": -1}.get(self.words[colon], 0)
            if all(_may_multiply(self.words[a:b]) for a, b in ((question, colon), (colon, end))):
                self._after(question, macro("ARM", question))
                self._before(colon, macro("ARM_END"))

    def _brace_table(self, brace: int) -> None:
        """The audit's Rom is a struct around the array."""
        self._before(brace, "{")
        self._after(self._past(brace) - 1, "}")

    def _is_wires(self, name: str, following: list[Term], index: int) -> bool:
        """Whether a variable is no plain array, or the rest of its block partitions it completely."""
        missing = set()
        for dimension, term in enumerate(following, 1):
            if term.text != "[":
                break
            if "".join(term.inside) not in _TOO_SMALL_FOR_A_RAM:
                missing.add(str(dimension))
        while missing and self._word(index) != "}":
            pragma = self._pragma(index)
            options = pragma.options if pragma and pragma.name == "array_partition" else {}
            if options.get("variable") == name and options.get("type", "complete") == "complete":
                missing = set() if options.get("dim") == "0" else missing - {options.get("dim", "1")}
            index = self._past(index)
        return not missing
