"""A board's whole top level through Yosys, nextpnr and ecppack, to a bitstream."""

import hashlib
import json
import math
import re
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convloom.errors import CheckError
from convloom.host.rtl.compiler import Compiled
from convloom.host.rtl.frontend.clang import TOP_FUNCTION
from convloom.host.rtl.longest_path import LongestPath, longest_path
from convloom.host.rtl.tools import ECPPACK, NEXTPNR, YOSYS, run_tool
from convloom.host.rtl.wrappers import BOARD_FOLDER
from convloom.host.rtl.yosys import Usage, cell_counts, core_parts, mapping_commands, read_command
from convloom.planner.target.boards.top_level import ECP5_PART
from convloom.util.cache import cached_file
from convloom.util.progress import working

TOP_LEVEL = "top level"  # the part round the core
_PACKAGES = {"BG": "CABGA", "MG": "CSFBGA", "TG": "TQFP"}
_MAX_SEEDS, _NEAR_MISS = 3, 0.9
_KEPT = "netlist.v", "yosys.log", "nextpnr.log"
_BITSTREAM, _REPORT, _CELLS = "top.bit", "report.json", "cells.json"


@dataclass(frozen=True, kw_only=True)
class Routed:
    version: str  # nextpnr's
    parts: dict[str, Usage]  # as Yosys counts them
    placed: Usage  # the whole design, as nextpnr counts it
    fmax_mhz: float
    path: LongestPath
    bitstream: bytes
    files: dict[str, bytes]  # the netlist and the logs, by path within rtl/


def _device_options(part: str) -> list[str]:
    name = ECP5_PART.fullmatch(part)
    assert name, "a board with a top level has been checked for it"
    kind = {"U": "", "UM": "um-", "UM5G": "um5g-"}[name["kind"]]
    package = _PACKAGES[name["package"]] + name["balls"]
    return [f"--{kind}{name['size']}k", "--package", package, "--speed", name["speed"]]


def _yosys_script(compiled: Compiled, sources: Mapping[str, bytes]) -> str:
    """Processes and FIFOs stay modules, so that their counts and their paths keep their names."""
    kept = f"top/core {TOP_FUNCTION}/t:{TOP_FUNCTION}_* {TOP_FUNCTION}/t:*convloom_fifo*"
    commands = [
        f"{read_command(compiled.family)} -defer {' '.join(name for name in sources if name.endswith('.v'))}",
        "hierarchy -top top",
        f"setattr -set keep_hierarchy 1 {kept}",
        *mapping_commands(compiled.family, "top"),
        "write_json netlist.json",
        "splitnets",  # else a simulator takes a vector whose bits feed one another for a loop
        "opt_clean -purge",
        "write_verilog -noattr netlist.v",
    ]
    return "; ".join(commands)


def _fmax_mhz(report: bytes) -> float:
    return float(min(clock["achieved"] for clock in json.loads(report)["fmax"].values()))


def _place_and_route(command: list[str], folder: Path, clock_mhz: float) -> None:
    """The clock varies by several per cent with the placer's seed, so a near miss tries others."""
    for seed in range(1, _MAX_SEEDS + 1):
        with working(f"Placing and routing with nextpnr, from seed {seed}"):
            failure, remedy = (
                "nextpnr cannot route the design",
                "lower the budget, or check the board file's pins",
            )
            run_tool([*command, "--seed", str(seed)], folder, failure, remedy, CheckError)
        if not _NEAR_MISS * clock_mhz < _fmax_mhz((folder / _REPORT).read_bytes()) < clock_mhz:
            return


def route(compiled: Compiled, sources: Mapping[str, bytes], part: str, clock_mhz: float) -> Routed:
    """`sources` are the contents of rtl/. The same ones give the same result, from the cache."""
    yosys, nextpnr, ecppack = (tool.find() for tool in (YOSYS, NEXTPNR, ECPPACK))
    synthesis = [yosys, "-q", "-l", "yosys.log", "-p", _yosys_script(compiled, sources)]
    routing = [nextpnr, *_device_options(part), "--json", "netlist.json", "--lpf", f"{BOARD_FOLDER}/top.lpf"]
    routing += [
        "--textcfg",
        "top.config",
        "--report",
        _REPORT,
        "--timing-allow-fail",
        "-q",
        "-l",
        "nextpnr.log",
    ]
    routing += ["--router", "router2"]  # the default one takes many times as long among the multipliers

    def make(output: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="convloom-") as scratch:
            folder = Path(scratch)
            (folder / BOARD_FOLDER).mkdir()
            for name, content in sources.items():
                (folder / name).write_bytes(content)
            with working("Synthesizing with Yosys"):
                run_tool(synthesis, folder, "Yosys cannot synthesize the top level")
            _place_and_route(routing, folder, clock_mhz)
            run_tool([ecppack, "--compress", "top.config", _BITSTREAM], folder, "ecppack made no bitstream")
            with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_CELLS, json.dumps(cell_counts(folder / "netlist.json")))
                for name in (*_KEPT, _BITSTREAM, _REPORT):
                    archive.write(folder / name, name)

    versions = YOSYS.version(yosys), NEXTPNR.version(nextpnr)
    identity = repr((versions, synthesis[1:], routing[1:], sorted(sources.items())))
    with zipfile.ZipFile(cached_file(hashlib.sha256(identity.encode()).hexdigest(), make)) as archive:
        made = {name: archive.read(name) for name in archive.namelist()}
    cells, report = json.loads(made[_CELLS]), json.loads(made[_REPORT])
    parts = core_parts(cells, compiled.verilog)
    parts[TOP_LEVEL] = {cell: count for cell, count in cells["top"].items() if cell != TOP_FUNCTION}
    version = re.search(r"\d+(\.\d+)+", versions[1])
    assert version
    return Routed(
        version=f"nextpnr {version[0]}",
        parts={name: Usage.of(each, compiled.family) for name, each in parts.items()},
        placed=_placed(report["utilization"]),
        fmax_mhz=math.floor(100 * _fmax_mhz(made[_REPORT])) / 100,
        path=longest_path(report["critical_paths"], compiled.verilog),
        bitstream=made[_BITSTREAM],
        files={f"{BOARD_FOLDER}/routed/{name}": made[name] for name in _KEPT},
    )


def _placed(utilization: Mapping[str, Any]) -> Usage:
    cells = {"dsp": "MULT18X18D", "bram18": "DP16KD", "lut": "TRELLIS_COMB", "flip_flops": "TRELLIS_FF"}
    return Usage(**{resource: utilization[cell]["used"] for resource, cell in cells.items()})
