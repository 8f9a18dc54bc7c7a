"""The lint's rules for whole functions: the top's ports, each dataflow region and its processes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from convloom.host.audit.findings import Finding
from convloom.host.audit.outline import Block, Kind, PragmaLine, Statement
from convloom.host.audit.pragmas import Pragma, parse_pragma
from convloom.host.audit.statements import Term, call_in, declared_names

_MOVE = "move it into a process"


def pragmas_in(block: Block) -> list[Pragma]:
    lines = (item for item in block.items if isinstance(item, PragmaLine))
    return [pragma for item in lines if (pragma := parse_pragma(item.text, block.file, item.line))]


def _has(block: Block, *names: str) -> bool:
    return any(pragma.name in names for pragma in pragmas_in(block))


def check_ports(top: Block) -> Iterator[Finding]:
    by_port = defaultdict(list)
    for pragma in pragmas_in(top):
        if pragma.name == "interface":
            for port in pragma.options.get("port", "").split(","):
                by_port[port.strip()].append(pragma)
    bundles = []
    for port in (*top.parameters, "return"):
        modes = {pragma.options.get("mode"): pragma for pragma in by_port[port]}
        control = f"`#pragma HLS interface mode=s_axilite port={port} bundle=control`"
        if not modes:
            message = f"port {port} of {top.name} has no interface pragma, so the tool would choose"
            yield Finding("port-interface", top.file, top.line, message, f"add one, such as {control}")
        elif "s_axilite" in modes:
            bundles.append((modes["s_axilite"].options.get("bundle"), modes["s_axilite"]))
        elif "m_axi" in modes and modes["m_axi"].options.get("offset", "slave") == "slave":
            message = f"the address of port {port} has no register in the control bundle"
            yield Finding("port-interface", top.file, modes["m_axi"].line, message, f"add {control}")
    names = [name for name, _ in bundles]
    usual = max(dict.fromkeys(names), key=names.count, default=None)
    for name, pragma in bundles:
        if name != usual:
            message = "this port's bundle differs from the others', which makes a second control port"
            remedy = "give every s_axilite pragma bundle=control"
            yield Finding("port-interface", top.file, pragma.line, message, remedy)


def check_regions(blocks: Sequence[Block], functions: Mapping[str, Sequence[Block]]) -> Iterator[Finding]:
    called: dict[str, None] = {}
    for region in blocks:
        if region.kind in (Kind.FUNCTION, Kind.LOOP) and _has(region, "dataflow"):
            yield from _check_region(region)
            statements = (item for item in region.items if isinstance(item, Statement))
            called |= {call.function: None for item in statements if (call := call_in(item.terms))}
    for name in called:
        for process in functions.get(name, ()):
            yield from _check_process(process)


def _check_region(region: Block) -> Iterator[Finding]:
    for item in region.items:
        if isinstance(item, Statement):
            fault = _statement_fault(item.terms)
        elif isinstance(item, Block) and item.holds_code and item.name != "else":
            fault = {Kind.LOOP: "a loop", Kind.BRANCH: "a condition"}.get(item.kind, "a block of code")
        else:
            continue
        if fault:
            message = f"a dataflow region holds only declarations and calls, and this is {fault}"
            yield Finding("dataflow-form", region.file, item.line, message, _MOVE)
    if region.kind == Kind.LOOP and region.parent:
        beside = [item for item in region.parent.items if not isinstance(item, PragmaLine)]
        beside = [item for item in beside if not (isinstance(item, Statement) and _is_constant(item.terms))]
        if region.parent.kind != Kind.FUNCTION or len(beside) > 1:
            message = "a dataflow loop must be its function's only statement"
            yield Finding("dataflow-form", region.file, region.line, message, "give it a function of its own")


def _is_constant(terms: Sequence[Term]) -> bool:
    return any(term.text in ("constexpr", "using", "typedef", "static_assert") for term in terms[:2])


def _statement_fault(terms: Sequence[Term]) -> str | None:
    if _is_constant(terms):
        return None
    if declared_names(terms):
        values = [word for term in terms if term.text == "(" for word in term.inside]
        assigned = [term.text for term in terms]
        if "=" in assigned:
            values += assigned[assigned.index("=") + 1 :]
        computed = any(value.isidentifier() for value in values)
        return "a declaration that computes a value" if computed else None
    call = call_in(terms)
    if call is None:
        return "another kind of statement"
    for argument in call.arguments:
        words = [term.text for term in argument]
        if words[0] == "-" and len(words) == 2 and words[1].isdigit():
            continue
        operators = [
            word for word in words[1:] if not word.isidentifier() and word not in ("::", "[", "<", ".")
        ]
        if operators:
            return f"a call to {call.function} that computes an argument"
    return None


def _check_process(process: Block) -> Iterator[Finding]:
    opening = next((item for item in process.items if not isinstance(item, PragmaLine)), None)
    if not any(
        pragma.name == "inline"
        and "off" in pragma.options
        and (opening is None or pragma.line <= opening.line)
        for pragma in pragmas_in(process)
    ):
        message = (
            f"process {process.name} does not open with `inline off`, so it may dissolve into its region"
        )
        remedy = "make `#pragma HLS inline off` its first line"
        yield Finding("process-inline", process.file, process.line, message, remedy)
    waiting = [] if _has(process, "pipeline", "dataflow") else process.children()
    while waiting:
        block = waiting.pop()
        if block.kind != Kind.LOOP:
            waiting += block.children()
        elif not _has(block, "pipeline", "unroll", "dataflow"):
            message = f"this loop of {process.name} is unmarked, so the tool may unroll the loops within it"
            remedy = "open its braces with `#pragma HLS pipeline II=1`, `pipeline off` or `unroll`"
            yield Finding("loop-unmarked", block.file, block.line, message, remedy)
