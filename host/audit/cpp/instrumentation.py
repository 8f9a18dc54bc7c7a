"""Rewrites the design so that it reports to the recorder: at each function, statement, loop and pragma.

The hooks that it inserts are the macros of hls_templates/audit/instrumentation. `#line` directives keep the
compiler's messages true of the user's files.
"""

import json
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import pairwise

from convloom.host.audit.cpp.pragmas import Pragma
from convloom.host.audit.cpp.source_map import PlainArray, ProcessCall, SourceMap
from convloom.host.audit.cpp.statements import (
    Terms,
    call_in,
    declared_names,
    flatten,
    fold_templates,
    is_compile_time,
    split,
    subscripts_in,
    texts,
)
from convloom.host.audit.cpp.syntax import Block, Kind, PragmaLine, Statement, TranslationUnit
from convloom.host.audit.findings import Location

# These define Int, Stream, Array and the like. The audit has types of its own under those names.
_REPLACED_FILES = ("hls/kernels/vendor_types.hpp", "hls/kernels/plain_arrays.hpp")
_MAX_NESTING = 7  # the unrolled loops that a stack frame in scopes.hpp can count
_LOOP_PRAGMAS = ("pipeline", "unroll", "dataflow")
_TOO_SMALL_FOR_A_RAM = ("", "1", "2")
_FAST_STORAGE = ("lutram", "srl")
_FAST_READ_CYCLES = 1
_BLOCK_READ_CYCLES = 2


def instrument(unit: TranslationUnit, dropped: Container[Location]) -> tuple[str, SourceMap]:
    """The new source, and what its positions stand for. `dropped` are the pragmas that Vitis HLS would ignore."""
    instrumenter = _Instrumenter(unit, dropped)
    instrumenter.visit_body(unit.root, 0)
    return "".join(instrumenter.pieces()), instrumenter.source_map


def _hook(name: str, *arguments: object) -> str:
    words = (str(value).lower() if isinstance(value, bool) else str(value) for value in arguments)
    return f" AUDIT_{name}({', '.join(words)}) " if arguments else f" AUDIT_{name} "


def _number(pragma: Pragma, option: str, default: int) -> str:
    """In parentheses, since the commas of a template would split a macro's argument."""
    return f"({pragma.options.get(option) or default})"


def _pragma_hook(pragma: Pragma) -> str:
    options, position = pragma.options, pragma.position
    if pragma.name == "interface":
        numbers = ("offset",) if options["mode"] == "s_axilite" else ("depth", "max_widen_bitwidth")
        return "".join(_hook("CONSTANT", position, key, options[key]) for key in numbers if key in options)
    if pragma.name == "expression_balance":
        return _hook("BALANCE", position, "off" not in options)
    if "variable" not in options or "off" in options:
        return ""
    variable = f"({options['variable']})"
    match pragma.name:
        case "array_partition" | "array_reshape":
            shape = options.get("type", "complete"), _number(pragma, "factor", 1), _number(pragma, "dim", 1)
            return _hook("SPLIT", variable, position, pragma.name == "array_reshape", *shape)
        case "bind_storage":
            cycles = _FAST_READ_CYCLES if options.get("impl") in _FAST_STORAGE else _BLOCK_READ_CYCLES
            return _hook("STORAGE", variable, position, _number(pragma, "latency", cycles))
        case "stream":
            return _hook("DEPTH", variable, position, _number(pragma, "depth", 2))
        case "dependence":
            return _hook("CLAIM", variable, position, _number(pragma, "distance", 0))
        case "bind_op" if options.get("op") == "mul":
            return _hook("MULTIPLY", variable, options.get("impl") == "fabric")
    return ""


def _may_multiply(terms: Terms) -> bool:
    """Whether there is a product or a call."""
    return any(
        word in ("*", "(") and (before.isidentifier() or before == ">" or (word == "*" and before in ")]"))
        for before, word in pairwise(texts(flatten(terms)))
    )


class _Instrumenter:
    """`nesting` is the number of unrolled loops around a statement, within its function."""

    def __init__(self, unit: TranslationUnit, dropped: Container[Location]) -> None:
        self.unit, self.dropped, self.top = unit, dropped, unit.top()
        self.source_map = SourceMap([Location(token.file, token.line) for token in unit.tokens])
        # The text to insert, by the token's position.
        self.before: defaultdict[int, str] = defaultdict(str)
        self.after: defaultdict[int, str] = defaultdict(str)

    def pieces(self) -> Iterator[str]:
        yield "\n".join(self.unit.headers)
        location = None
        for token, token_location in zip(self.unit.tokens, self.source_map.locations, strict=True):
            if token.file in _REPLACED_FILES:
                continue
            if token_location != location:
                location = token_location
                yield f"\n#line {token.line} {json.dumps(token.file, ensure_ascii=False)}\n"
            text = "" if token.is_pragma else token.text
            yield (
                token.space + self.before.get(token.position, "") + text + self.after.get(token.position, "")
            )

    def visit_body(self, block: Block, nesting: int) -> None:
        pragmas = self._pragmas(block)
        is_region = "dataflow" in self._in_force(block)
        if is_region:
            self.after[block.opener.position] += _hook("REGION")
        for pragma in pragmas:
            self.source_map.pragmas[pragma.position] = pragma
            self.before[pragma.position] += _pragma_hook(pragma)
        for item in block.items:
            if isinstance(item, Block):
                self._visit_block(item, nesting)
            elif not isinstance(item, PragmaLine):
                self._brace_rom(item.terms)
                if block.holds_code:
                    self._visit_statement(item, nesting, pragmas, is_region)

    def _pragmas(self, block: Block) -> list[Pragma]:
        return [one for one in block.pragmas() if Location(one.file, one.line) not in self.dropped]

    def _in_force(self, block: Block) -> dict[str, Pragma]:
        return {pragma.name: pragma for pragma in self._pragmas(block) if "off" not in pragma.options}

    def _visit_block(self, block: Block, nesting: int) -> None:
        if block.kind in (Kind.FUNCTION, Kind.LAMBDA):
            self._visit_function(block)
        elif block.kind in (Kind.LOOP, Kind.BRANCH):
            self._visit_control(block, nesting)
        else:
            self.visit_body(block, nesting)

    def _visit_function(self, function: Block) -> None:
        if "constexpr" in texts(function.head):  # it can have no stack frame, so only subscripts are checked
            for block in function.inwards():
                for statement in (item for item in block.items if isinstance(item, Statement)):
                    self._check_subscripts(statement.terms)
            return
        position = function.first.position
        self.after[function.opener.position] += _hook("FUNCTION", position)
        if function is self.top:
            self.after[function.opener.position] += "".join(
                _hook("PORT", position, name) for name in function.parameters
            )
        self.visit_body(function, 0)

    def _visit_control(self, block: Block, nesting: int) -> None:
        if block.name != "else":
            self.before[block.first.position] += _hook("AT", block.first.position, nesting)
        for clause in split(block.head, ";"):
            self._check_subscripts(fold_templates(clause))
        needs_braces = block.opener.text != "{"
        if needs_braces:
            self.after[block.opener.position] += "{"
        self.visit_body(block, self._mark_loop(block, nesting) if block.kind == Kind.LOOP else nesting)
        end = _hook("BODY_END") if self._can_be_quick(block) else ""
        if needs_braces:
            self.after[block.last.position] += end + "}"
        else:
            self.before[block.last.position] += end

    def _can_be_quick(self, block: Block) -> bool:
        """Whether it is a pipelined loop whose body can become a lambda."""
        if block.kind != Kind.LOOP or "pipeline" not in self._in_force(block):
            return False
        body = self.unit.tokens[block.opener.position : block.last.position]
        return {"return", "goto"}.isdisjoint(texts(body))

    def _mark_loop(self, loop: Block, nesting: int) -> int:
        """Returns the nesting within it."""
        pragmas, position, body = self._in_force(loop), loop.first.position, loop.opener.position
        if pipeline := pragmas.get("pipeline"):
            flushes = pipeline.options.get("style") in ("flp", "frp")
            self.before[position] += _hook("PIPELINE", position)
            kind = "BODY" if self._can_be_quick(loop) else "ITERATION"
            self.after[body] += _hook(kind, _number(pipeline, "ii", 1), flushes)
        elif "unroll" not in pragmas or "factor" in pragmas["unroll"].options:
            is_marked = any(pragma.name in _LOOP_PRAGMAS for pragma in self._pragmas(loop))
            self.after[body] += _hook("ROLLED", position, is_marked)
        elif texts(loop.head[2:3]) == ["="] and nesting < _MAX_NESTING:  # `for (int i =`
            self.after[body] += _hook("UNROLLED", nesting, loop.head[1].text)
            return nesting + 1
        return nesting

    def _visit_statement(
        self, statement: Statement, nesting: int, pragmas: list[Pragma], in_region: bool
    ) -> None:
        position, end, terms = statement.first.position, statement.last.position, statement.terms
        words = texts(terms)
        self.before[position] += _hook("AT", position, nesting)
        if names := declared_names(terms):
            self.source_map.declarations[position] = names
        if is_compile_time(terms):
            return
        self._check_subscripts(terms)
        if "=" in words or "return" in words:
            self._mark_arms(statement.code)
        for name in names if "Stream" not in words else ():
            if in_region and "Array" not in words and "const" not in words:
                self.after[end] += _hook("WATCH", name, position)
            elif name in words and not _is_wires(name, terms[words.index(name) + 1 :], pragmas):
                self.source_map.unpartitioned.append(PlainArray(name, position))
        if in_region and (call := call_in(terms)):
            configs = [word for term in terms if term.text == "<" for word in texts(term.inside)]
            name = configs[0] if configs and configs[0].isidentifier() else call.function
            arguments = tuple(word for argument in call.arguments for word in texts(argument))
            self.source_map.calls[position] = ProcessCall(name, call.function, arguments)
            self.before[position] += _hook("PROCESS", position)
            self.after[end] += _hook("PROCESS_END")

    def _check_subscripts(self, terms: Terms) -> None:
        for array, bracket in subscripts_in(terms):
            spelling = "".join(token.space + token.text for token in flatten(array))
            self.after[bracket.position] += _hook("INDEX", bracket.position, spelling)
            self.before[bracket.end.position] += _hook("INDEX_END")

    def _mark_arms(self, terms: Terms) -> None:
        """Only where both arms of a `?:` may multiply, or nothing could be taken for the other's."""
        questions = []
        for index, term in enumerate(terms):
            self._mark_arms(term.inside)
            if term.text == "?":
                questions.append(index)
            elif term.text == ":" and questions:
                question = questions.pop()
                if _may_multiply(terms[question:index]) and _may_multiply(terms[index:]):
                    self.after[terms[question].position] += _hook("ARM", terms[question].position)
                    self.before[term.position] += _hook("ARM_END")

    def _brace_rom(self, terms: Terms) -> None:
        """The audit's Rom is a struct around the array, so its initializer needs one more pair of braces."""
        words = texts(terms)
        if "Rom" in words and "{" in words:
            brace = terms[words.index("{")]
            self.before[brace.position] += "{"
            self.after[brace.end.position] += "}"


def _is_wires(name: str, following: Terms, pragmas: list[Pragma]) -> bool:
    """Whether a variable is no plain array, or the pragmas of its block partition it completely."""
    partitioned = {
        options.get("dim", "1")
        for options in (pragma.options for pragma in pragmas if pragma.name == "array_partition")
        if options["variable"] == name
        and options.get("type", "complete") == "complete"
        and "off" not in options
    }
    for dimension, term in enumerate(following, 1):
        if term.text != "[":
            break
        if "".join(texts(term.inside)) not in _TOO_SMALL_FOR_A_RAM and partitioned.isdisjoint(
            ("0", str(dimension))
        ):
            return False
    return True
