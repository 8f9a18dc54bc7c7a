"""The top function's ports and the chip, as the files in hls/ state them."""

import re
from pathlib import Path
from typing import NamedTuple

from convloom.errors import CheckError
from convloom.host.audit.sources import Location, Sources

TOP_FILE = "accelerator.cpp"
_DEFAULT_BUNDLE = "gmem"


class Port(NamedTuple):
    name: str
    words: int  # of one frame
    bundle: str
    location: Location  # of its interface pragma


class DspShape(NamedTuple):
    """The signed operands of one DSP."""

    wide_bits: int
    narrow_bits: int


def read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _code(path: Path) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", " ", read_text(path), flags=re.DOTALL)


def read_ports(hls: Path, sources: Sources) -> list[Port]:
    top = re.search(r"\bvoid\s+accelerator\s*\(([^)]*)\)\s*\{", _code(hls / TOP_FILE))
    sizes = re.findall(r"\bk(\w+)Words\s*=\s*(\d+)\s*;", _code(hls / "accelerator.hpp"))
    words = {name.lower(): int(count) for name, count in sizes}
    masters = {
        pragma.options.get("port"): pragma
        for pragma in sources.pragmas.values()
        if pragma.name == "interface" and pragma.options.get("mode") == "m_axi"
    }
    names = re.findall(r"\*\s*(\w+)", top[1]) if top else []
    if not names or any(name.replace("_", "").lower() not in words for name in names):
        raise CheckError(
            "the audit cannot find the design's ports",
            cause=f"hls/{TOP_FILE} must define `accelerator`, with a pointer to words for each port,\n"
            "and hls/accelerator.hpp must give each a number k<Port>Words",
            remedy="mend the edited file, or build the folder again",
        )
    ports = []
    for name in names:
        pragma = masters.get(name)
        bundle = pragma.options.get("bundle", _DEFAULT_BUNDLE) if pragma else _DEFAULT_BUNDLE
        location = Location(pragma.file, pragma.line) if pragma else sources.locate(0)
        ports.append(Port(name, words[name.replace("_", "").lower()], bundle, location))
    return ports


def read_dsp_shape(hls: Path) -> DspShape:
    """The 7 series has the DSP48E1, and every later family takes at least the DSP48E2's operands."""
    is_7_series = re.search(r"^part\s*=\s*x[acq]7", read_text(hls / "hls_config.cfg"), re.MULTILINE | re.I)
    return DspShape(25 if is_7_series else 27, 18)
