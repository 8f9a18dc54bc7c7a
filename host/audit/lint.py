"""A lint of a built folder's pragmas. A C++ compiler ignores them, and Vitis HLS drops most faulty ones
with only a warning, so nothing else would notice a fault before the hardware does."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from convloom.host.audit.findings import Finding
from convloom.host.audit.interface import TOP_FILE, TOP_FUNCTION, read_text
from convloom.host.audit.outline import Block, Declaration, Kind, Outline, PragmaLine, outline
from convloom.host.audit.pragma_options import FORMS, NUMERIC, Value, check_form, fault, suggestion
from convloom.host.audit.pragmas import Pragma, parse_pragma, split_pragma
from convloom.host.audit.structure_rules import check_ports, check_regions
from convloom.host.audit.tokens import Source, read_source

_SUFFIXES = (".cpp", ".cc", ".hpp", ".h")
_NOT_SYNTHESIZED = ("sim", "build", "testbench.cpp")
_OTHER_TOOLS = ("GCC", "clang", "omp", "STDC")

_IN_LOOP = ((Kind.LOOP,), "directly inside a loop's braces")
_IN_FUNCTION = ((Kind.FUNCTION, Kind.LAMBDA), "directly inside a function's braces")
_IN_EITHER = ((Kind.FUNCTION, Kind.LAMBDA, Kind.LOOP), "directly inside the braces of a loop or a function")
_PLACES = {
    **dict.fromkeys(("unroll", "loop_flatten", "loop_tripcount"), _IN_LOOP),
    **dict.fromkeys(("inline", "function_instantiate", "top"), _IN_FUNCTION),
    **dict.fromkeys(("pipeline", "dataflow"), _IN_EITHER),
}
_NAME = re.compile(r"(::|\.|->)?\s*\b([A-Za-z_]\w*)")
_KEYWORDS = frozenset(("sizeof", "static_cast", "int", "unsigned", "long", "true", "false", "this", "return"))


@dataclass(frozen=True, slots=True)
class _Design:
    top: str
    words: frozenset[str]  # every token of the code
    global_names: frozenset[str]  # declared outside the functions of any file


def lint(folder: Path) -> list[Finding]:
    """Every fault in the pragmas of `folder`/hls, in order of file and line. docs/lint.md has the rules."""
    findings = []
    blocks: list[Block] = []
    words: set[str] = set()
    global_names: set[str] = set()
    for file, source, (root, unmatched_brace) in _read_design(folder):
        if unmatched_brace is not None:
            message = "this brace has no partner, so no pragma of the design can be placed"
            findings.append(Finding("source-braces", file, unmatched_brace, message, "balance the braces"))
        blocks += root.inwards()
        words.update(token.text for token in source.tokens)
        global_names |= source.macros
    if findings:
        return findings

    functions = defaultdict(list)
    for block in blocks:
        if block.kind == Kind.FUNCTION:
            functions[block.name].append(block)
        elif block.kind in (Kind.NAMESPACE, Kind.CLASS):
            global_names.update(block.names)
    design = _Design(_top_name(folder), frozenset(words), frozenset(global_names))

    for block in blocks:
        for item in block.items:
            if isinstance(item, PragmaLine):
                findings += _check_pragma(item, block, design)
    findings += check_regions(blocks, functions)
    for top in functions.get(design.top, ()):
        findings += check_ports(top)
    if design.top not in functions:
        message = f"no source defines the top function {design.top}"
        remedy = "restore it, or name the new one with set_top in run_hls.tcl"
        findings.append(Finding("top-missing", f"hls/{TOP_FILE}", 1, message, remedy))
    return sorted(findings, key=lambda finding: (finding.file, finding.line))


def _read_design(folder: Path) -> Iterator[tuple[str, Source, Outline]]:
    """The sources in hls/, kernels/ and engine/, and what they include: a vendor's project folder has stale copies."""
    hls = Path(os.path.normpath(folder.absolute() / "hls"))
    waiting = [
        path
        for path in (*hls.glob("*"), *hls.glob("kernels/**/*"), *hls.glob("engine/**/*"))
        if path.suffix in _SUFFIXES
    ]
    waiting.sort(reverse=True)
    seen = set()
    while waiting:
        path = waiting.pop()
        if path in seen or not path.is_relative_to(hls) or not path.is_file():
            continue
        seen.add(path)
        relative = path.relative_to(hls)
        if relative.parts[0] in _NOT_SYNTHESIZED:
            continue
        text = read_text(path)
        if path.suffix not in _SUFFIXES and "pragma" not in text:  # a table of weights
            continue
        file = f"hls/{relative.as_posix()}"
        source = read_source(text)
        nesting = outline(file, source.tokens)
        if nesting.unmatched_brace is not None:  # perhaps each branch of an #if opens the same brace
            source = read_source(text, every_branch=False)
            nesting = outline(file, source.tokens)
        yield file, source, nesting
        waiting += [Path(os.path.normpath(path.parent / name)) for name in source.includes]


def _top_name(folder: Path) -> str:
    script = read_text(folder / "hls" / "run_hls.tcl")
    match = re.search(r"^[ \t]*set_top\s+(\w+)", script, re.MULTILINE)
    return match[1] if match else TOP_FUNCTION


def _check_pragma(item: PragmaLine, block: Block, design: _Design) -> list[Finding]:
    pragma, parts = parse_pragma(item.text, block.file, item.line), split_pragma(item.text)
    prefix, name, *_ = [*re.findall(r"\w+", item.text)[1:3], "", ""]
    if pragma is None or parts is None or prefix not in ("HLS", "hls"):
        meant_for_hls = "hls" in prefix.lower() or prefix.lower() in FORMS or name.lower() in FORMS
        if prefix in _OTHER_TOOLS or not meant_for_hls:
            return []
        message = f"`#pragma {prefix}` looks meant for Vitis HLS, but is not spelt as its pragmas are"
        return [Finding("pragma-name", block.file, item.line, message, "start it with `#pragma HLS`")]
    return (
        check_form(pragma, parts[1])
        or list(_check_place(pragma, block, item.braced, design))
        or list(_check_names(pragma, block, item.position, design))
    )


def _check_place(pragma: Pragma, block: Block, braced: bool, design: _Design) -> Iterator[Finding]:
    name = pragma.name
    kinds, place = _PLACES.get(name, ((block.kind,), "inside a function's braces"))
    if name == "interface":
        if block.kind != Kind.FUNCTION or block.name != design.top:
            message = f"an interface pragma counts only directly inside the top function, {design.top}"
            yield fault("pragma-place", pragma, message, "move it there")
    elif not (block.holds_code and braced and block.kind in kinds):
        yield fault("pragma-place", pragma, f"{name} has no effect here", f"put it {place}")
    elif name == "pipeline" and block.kind == Kind.FUNCTION and _heads_loop(pragma, block):
        message = "above a loop, pipeline applies to the whole function and unrolls the loop"
        yield fault("pragma-place", pragma, message, "put it inside the loop's braces")


def _heads_loop(pragma: Pragma, function: Block) -> bool:
    """Whether a pragma stands before a loop that nothing marks, as it would for other compilers."""
    code = (item for item in function.items if not isinstance(item, PragmaLine) and item.line > pragma.line)
    following = next(code, None)
    return (
        isinstance(following, Block)
        and following.kind == Kind.LOOP
        and not any(
            isinstance(item, PragmaLine) and "unroll" in item.text.lower() for item in following.items
        )
    )


def _find(name: str, block: Block, position: int) -> Declaration | None:
    for scope in block.outwards():
        declaration = scope.names.get(name)
        if declaration and (declaration.position < position or scope.kind == Kind.CLASS):
            return declaration
    return None


def _check_names(pragma: Pragma, block: Block, position: int, design: _Design) -> Iterator[Finding]:
    for key, value in pragma.options.items():
        kind = FORMS[pragma.name].options[key]
        if kind != Value.VARIABLE and kind not in NUMERIC:
            continue
        rule = "pragma-variable" if kind == Value.VARIABLE else "pragma-value"
        if kind == Value.VARIABLE and not _NAME.search(value):
            yield fault(rule, pragma, f"{key}={value} names no variable", f"give {key} a variable")
        for match in _NAME.finditer(value):
            member, name = match.groups()
            declaration = None if member else _find(name, block, position)
            # Types and members are not followed, so it is enough that the code has the word somewhere.
            is_loose = member or value[match.end() :].lstrip().startswith(("::", "(", "<"))
            if pragma.name == "interface" and key == "port" and not member:
                if name not in (*block.parameters, "return"):
                    remedy = suggestion(name, block.parameters, "name one of its arguments")
                    yield fault(rule, pragma, f"{design.top} has no port {name}", remedy)
            elif declaration:
                if kind in NUMERIC and not declaration.constant and "sizeof" not in value:
                    message = f"{key} must be a constant, and {name} is not"
                    yield fault(rule, pragma, message, f"make {name} constexpr, or write a number")
            elif name not in _KEYWORDS and name not in (design.words if is_loose else design.global_names):
                yield fault(rule, pragma, f"{name} is not declared at this point", _declare(name, block))


def _declare(name: str, block: Block) -> str:
    names = {known: declaration for scope in block.outwards() for known, declaration in scope.names.items()}
    if name in names:
        return f"move the pragma below its declaration on line {names[name].line}"
    return suggestion(name, names, "name something that is in scope")
