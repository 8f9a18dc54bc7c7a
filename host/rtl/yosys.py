"""What Yosys makes of a core: the resources of each process, of the FIFOs and of the bus adapters."""

import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from convloom.errors import ProjectError, ToolError
from convloom.host.rtl.frontend.clang import TOP_FUNCTION
from convloom.host.rtl.tools import YOSYS, run_tool
from convloom.host.rtl.verilog.top import Verilog
from convloom.planner.plan import ADAPTERS, FIFOS
from convloom.planner.target.families import Family, Yosys
from convloom.util.cache import cache_folder
from convloom.util.progress import track

_BATCH_CHARACTERS = 300_000  # Yosys takes seconds to start, so small modules share a run
_CACHE_FORMAT = 2
_MEMORIES_FILE = "memories.txt"

Cells = Mapping[str, int]  # by type


class Usage(NamedTuple):
    dsp: int = 0
    bram18: int = 0
    uram: int = 0
    lut: int = 0
    flip_flops: int = 0

    @classmethod
    def of(cls, cells: Cells, family: Family) -> "Usage":
        counts: Counter[str] = Counter()
        known = _settings(family).cells
        for cell, number in cells.items():
            taken = next((each for pattern, each in known.items() if pattern.fullmatch(cell)), None)
            if taken is None and cell != "$scopeinfo":
                remedy = f"add it to `yosys.cells` in the file of the family {family.name}"
                raise ToolError(f"Yosys made a cell of an unknown type, {cell}", remedy=remedy)
            counts.update({resource: number * count for resource, count in (taken or {}).items()})
        return cls(**counts)


def _settings(family: Family) -> Yosys:
    if family.yosys is None:
        raise ProjectError(
            f"the family {family.name} does not say how Yosys maps to it",
            remedy="if Yosys knows these chips, add `yosys.commands` and `yosys.cells` to the family's file",
        )
    return family.yosys


def mapping_commands(family: Family, top: str) -> list[str]:
    return [
        f"{command} -top {top}" if command.startswith("synth_") else f"{command} -lib {_MEMORIES_FILE}"
        for command in _settings(family).commands
    ]


def read_command(family: Family) -> str:
    """It instantiates every DSP, so that any other multiplier is meant for LUTs."""
    return f"read_verilog -noautowire -DCONVLOOM_{family.dsp.primitive}"


def run_yosys(verilog: Verilog, family: Family) -> dict[str, Usage]:
    """By process, and under FIFOS and ADAPTERS.

    Each module is synthesized alone, so one that has not changed comes from the cache.
    """
    yosys = _Yosys(verilog, family)
    modules = [TOP_FUNCTION, *verilog.processes.values()]
    batches: list[list[str]] = []
    for module in sorted(
        (each for each in modules if yosys.cached(each) is None), key=yosys.size, reverse=True
    ):
        shares = batches and TOP_FUNCTION not in (module, *batches[-1])
        if shares and sum(map(yosys.size, [module, *batches[-1]])) <= _BATCH_CHARACTERS:
            batches[-1].append(module)
        else:
            batches.append([module])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(yosys.run, batch) for batch in batches]
        try:
            for run in track(as_completed(runs), "Synthesizing with Yosys", len(runs)):
                run.result()
        finally:
            pool.shutdown(cancel_futures=True)
    cells = {name: each for module in modules for name, each in (yosys.cached(module) or {}).items()}
    return {name: Usage.of(each, family) for name, each in core_parts(cells, verilog).items()}


def cell_counts(netlist: Path) -> dict[str, Cells]:
    """Of each module in a JSON file that Yosys wrote."""
    modules = json.loads(netlist.read_bytes())["modules"]
    return {name: Counter(cell["type"] for cell in each["cells"].values()) for name, each in modules.items()}


def core_parts(cells: Mapping[str, Cells], verilog: Verilog) -> dict[str, Cells]:
    """From the cells of each module to those of each process, of all FIFOs, and of the rest."""
    fifos: Counter[str] = Counter()
    adapters: Counter[str] = Counter()
    for cell, count in cells[TOP_FUNCTION].items():
        if "convloom_fifo" in cell:
            fifos.update({inner: count * number for inner, number in cells[cell].items()})
        elif cell not in verilog.processes.values():
            adapters[cell] += count
    return {name: cells[module] for name, module in verilog.processes.items()} | {
        FIFOS: fifos,
        ADAPTERS: adapters,
    }


class _Yosys:
    def __init__(self, verilog: Verilog, family: Family) -> None:
        self._read, self._mapping = read_command(family), mapping_commands(family, "batch")
        self._files = verilog.files | {_MEMORIES_FILE: _settings(family).memories}
        self._processes = list(verilog.processes.values())
        self._program = YOSYS.find()
        self._library = [name for name in self._files if name.startswith("convloom_")]

    def size(self, module: str) -> int:
        return len(self._files[f"{module}.v"])

    def _cache_file(self, module: str) -> Path:
        sources = [self._files[f"{module}.v"], self._files[_MEMORIES_FILE]]
        for text in sources:  # it grows by the library's modules and the ROMs that each one names
            names = [f"{name}.v" for name in re.findall(r"\b(convloom_\w+) #", text)]
            for name in dict.fromkeys([*names, *re.findall(r'"(\w+\.mem)"', text)]):
                if self._files[name] not in sources:
                    sources.append(self._files[name])
        identity = repr((_CACHE_FORMAT, YOSYS.version(self._program), self._read, self._mapping, sources))
        return cache_folder() / "yosys" / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"

    def cached(self, module: str) -> dict[str, Cells] | None:
        """The cells of the module, and of the FIFOs in it."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self._cache_file(module).read_bytes()))
        return None

    def run(self, modules: Sequence[str]) -> None:
        script = [f"{self._read} -defer {' '.join(self._library)}"]
        if TOP_FUNCTION in modules:
            script.append(f"{self._read} -lib {' '.join(f'{module}.v' for module in self._processes)}")
        script += [
            f"{self._read} -defer batch.v {' '.join(f'{module}.v' for module in modules)}",
            "hierarchy -top batch",
            f"setattr -set keep_hierarchy 1 batch/t:* {TOP_FUNCTION}/t:*convloom_fifo*",
            *self._mapping,
            "write_json cells.json",
        ]
        batch = "".join(f"(* keep *) {module} {module}_alone ();\n" for module in modules)
        with tempfile.TemporaryDirectory(prefix="convloom-") as scratch:
            for name, text in (self._files | {"batch.v": f"module batch;\n{batch}endmodule\n"}).items():
                Path(scratch, name).write_text(text)
            command = [self._program, "-q", "-p", "; ".join(script)]
            run_tool(command, Path(scratch), f"Yosys cannot synthesize {modules[0]}")
            cells = cell_counts(Path(scratch, "cells.json"))
        for module in modules:
            file = self._cache_file(module)
            file.parent.mkdir(exist_ok=True)
            fifos = (cell for cell in cells[module] if "convloom_fifo" in cell)
            file.write_text(json.dumps({name: cells[name] for name in (module, *fifos)}))
