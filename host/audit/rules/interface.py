"""Findings where the top function is no longer the core that the scripts and the driver were written for.

They were all made from hls/ports.json, so that is what the C++ is held against.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from convloom.codegen.vendor.control import registers
from convloom.host.audit.cpp.pragmas import Pragma
from convloom.host.audit.cpp.preprocessor import TOP_FILE, TOP_FUNCTION, read_text
from convloom.host.audit.cpp.syntax import Block
from convloom.host.audit.findings import Finding
from convloom.host.audit.rules.pragma_options import fault
from convloom.planner.ports import Port

Constants = Mapping[tuple[int, str], int]  # what the compiler made of an expression, by position and name

_RULE = "port-interface"
_FRAMES, _FRAMES_BITS = "frames", 32
_TOP_SETTINGS = {"run_hls.tcl": r"\s*set_top\s+\W?(\w+)", "hls_config.cfg": r"\s*syn\.top\s*=\s*(\w+)"}
_UNWIRED = {"clock": "a clock pin that nothing drives", "autorestart": "registers in front of the arguments"}


def check_signature(top: Block | None, ports: Sequence[Port]) -> list[Finding]:
    """With one of these the design cannot be run."""
    if top is None:
        message = f"no source defines the top function {TOP_FUNCTION}, which the scripts and the driver name"
        return [Finding("top-missing", f"hls/{TOP_FILE}", 1, message, "give it that name again")]
    names = [*(port.name for port in ports), _FRAMES]
    if top.parameters == names:
        return []
    message = (
        f"{top.name} takes ({', '.join(top.parameters)}), and the scripts and the driver expect "
        f"({', '.join(names)})"
    )
    return [Finding(_RULE, top.first.file, top.first.line, message, "restore those arguments, in that order")]


def check_interface(hls: Path, top: Block, ports: Sequence[Port], constants: Constants) -> Iterator[Finding]:
    yield from _check_top_name(hls, top)
    file, line = top.first.file, top.first.line
    for name, bits in ({port.name: port.bus_bits for port in ports} | {_FRAMES: _FRAMES_BITS}).items():
        if (found := constants.get((top.first.position, name), bits)) != bits:
            message = f"port {name} has {found} bits, and the scripts and the driver expect {bits}"
            yield Finding(_RULE, file, line, message, "restore its type")
    interfaces = [pragma for pragma in top.pragmas() if pragma.name == "interface"]
    for name, modes in _expected_pragmas(hls, ports).items():
        pragmas = [one for one in interfaces if name in re.findall(r"\w+", one.options.get("port", ""))]
        found_modes = [pragma.options.get("mode", "") for pragma in pragmas]
        missing = [_spell(name, mode, options) for mode, options in modes.items() if mode not in found_modes]
        for pragma, mode in zip(pragmas, found_modes, strict=True):
            if mode in modes:
                yield from _check_options(pragma, name, modes[mode], constants)
            elif (name, mode) != (_FRAMES, "ap_none"):  # which a scalar is anyway
                message = (
                    f"port {name} is {mode}, and the scripts and the driver expect {' and '.join(modes)}"
                )
                yield fault(_RULE, pragma, message, f"write {missing.pop()}" if missing else "delete it")
        for text in missing:
            message = f"port {name} lacks an interface pragma that the scripts and the driver rely on"
            yield Finding(_RULE, file, line, message, f"add {text}")


def _check_top_name(hls: Path, top: Block) -> Iterator[Finding]:
    consequence, remedy = f"the other scripts and the driver expect {top.name}", f"write {top.name}"
    for file, setting in _TOP_SETTINGS.items():
        for line, text in enumerate(read_text(hls / file).splitlines(), 1):
            if (match := re.match(setting, text)) and match[1] != top.name:
                message = f"this makes {match[1]} the top function, and {consequence}"
                yield Finding("top-missing", f"hls/{file}", line, message, remedy)
    for pragma in top.pragmas():
        if pragma.name == "top" and (name := pragma.options.get("name", top.name)) != top.name:
            yield fault("top-missing", pragma, f"this names the core {name}, and {consequence}", remedy)


def _expected_pragmas(hls: Path, ports: Sequence[Port]) -> dict[str, dict[str, dict[str, str | int]]]:
    """By port and mode, the options that matter."""
    offsets, depths = registers(ports), _test_bench_words(hls, ports)
    expected: dict[str, dict[str, dict[str, str | int]]] = {}
    for index, port in enumerate(ports):
        if port.axis:
            expected[port.name] = {"axis": {}}
            continue
        depth = {"depth": depths[port.name]} if depths else {}
        expected[port.name] = {
            "m_axi": {
                "bundle": f"gmem{index}",
                "offset": "slave",
                **depth,
                "max_widen_bitwidth": port.bus_bits,
            },
            "s_axilite": {"bundle": "control", "offset": offsets[f"{port.name}_1"]},
        }
    expected[_FRAMES] = {"s_axilite": {"bundle": "control", "offset": offsets[_FRAMES]}}
    expected["return"] = {"s_axilite": {"bundle": "control"}, "ap_ctrl_hs": {}}
    return expected


def _test_bench_words(hls: Path, ports: Sequence[Port]) -> dict[str, int]:
    """The length of each buffer that co-simulation is given. Empty without a test bench."""
    frames = re.search(r"\bkFrames\s*=\s*(\d+)\s*;", read_text(hls / "testbench.cpp"))
    if frames is None:
        return {}
    words = {port.name: port.declared_words * (int(frames[1]) if port.layouts else 1) for port in ports}
    return {port.name: words[port.shares or port.name] for port in ports}


def _spell(port: str, mode: str, options: Mapping[str, str | int]) -> str:
    settings = "".join(
        f" {key}={value}" for key, value in options.items() if (mode, key) != ("s_axilite", "offset")
    )
    return f"`#pragma HLS interface mode={mode} port={port}{settings}`"


def _check_options(
    pragma: Pragma, port: str, expected: Mapping[str, str | int], constants: Constants
) -> Iterator[Finding]:
    for key, wanted in {**expected, "name": port}.items():
        written = pragma.options.get(key)
        if written is None:
            fits = key not in ("bundle", "depth")  # the tool's choice of the others is the one expected
        elif isinstance(wanted, str):
            fits = written.strip('"') == wanted
        else:
            value = constants.get(
                (pragma.position, key), wanted
            )  # a faulty pragma has none, and its own finding
            fits = value <= wanted if key == "max_widen_bitwidth" else value == wanted
        if not fits:
            right = f"{key}={wanted:#x}" if key == "offset" and isinstance(wanted, int) else f"{key}={wanted}"
            users = "the test bench's buffer needs" if key == "depth" else "the scripts and the driver expect"
            has = f"no {key}" if written is None else f"{key}={written}"
            yield fault(_RULE, pragma, f"port {port} has {has}, and {users} {right}", f"write {right}")
    for key in filter(pragma.options.__contains__, _UNWIRED):
        yield fault(_RULE, pragma, f"{key} gives the core {_UNWIRED[key]}", f"delete {key}")
