"""The sources of a built folder: what every design has, and its architecture's own."""

import json
from dataclasses import asdict
from typing import Any

from convloom.codegen.stream.sources import stream_files
from convloom.codegen.templates import copied_sources, make_environment, render_tree
from convloom.codegen.tiled.sources import engine_files
from convloom.codegen.vendor.board_files import board_files
from convloom.planner.plan import Plan
from convloom.planner.ports import PORTS_FILE, Port
from convloom.planner.stream.plan import StreamPlan
from convloom.planner.target.families import family_files
from convloom.planner.tiled.plan import TiledPlan

PORTS_FORMAT = 1
_UNCERTAINTY_PERCENT = 40  # of the clock period; docs/synthesis.md has the source


def render(plan: Plan, name: str, test_frames: int) -> dict[str, bytes]:
    """By path within the folder."""
    environment = make_environment()
    context = _context(plan, name, test_frames)
    files = render_tree(environment, "common", context) | copied_sources("kernels") | copied_sources("sim")
    if plan.board.has_vitis:
        files |= render_tree(environment, "vitis", context)
    files[f"hls/{PORTS_FILE}"] = _ports_file(plan)
    files |= family_files(plan.board.family, plan.board.part)
    if isinstance(plan, TiledPlan):
        files |= engine_files(plan, environment, context)
    else:
        assert isinstance(plan, StreamPlan)
        files |= stream_files(plan, environment, context)
    return files | board_files(plan, files, environment, context)


def _context(plan: Plan, name: str, test_frames: int) -> dict[str, Any]:
    ports = {port.name: port for port in plan.ports}
    words = {port.name: port.declared_words for port in plan.ports}

    def test_words(port: Port) -> int:
        if port.shares:
            return test_words(ports[port.shares])
        return words[port.name] * (test_frames if port.layouts else 1)

    return {
        "name": name,
        "plan": plan,
        "board": plan.board,
        "flow": plan.board.flow,
        "export_format": "xo" if plan.board.flow == "vitis" else "ip_catalog",
        "period_ns": f"{1000 / plan.clock_mhz:.4g}",
        "uncertainty_percent": _UNCERTAINTY_PERCENT,
        "test_frames": test_frames,
        "most_frames": plan.most_frames,
        "ports": plan.ports,
        "is_axis": any(port.axis for port in plan.ports),
        "words": words,
        "test_words": {port.name: test_words(port) for port in plan.ports},
        "data_files": sorted({port.file.split("/")[0] for port in plan.ports if port.file}),  # or folders
    }


def _ports_file(plan: Plan) -> bytes:
    document = {
        "format": PORTS_FORMAT,
        "memory_bytes_per_cycle": plan.board.memory_bytes_per_cycle(plan.clock_mhz),
        "most_frames": plan.most_frames,
        "ports": [asdict(port) for port in plan.ports],
    }
    return json.dumps(document).encode()
