"""Compile a trained CNN into an FPGA accelerator."""

import importlib
from typing import TYPE_CHECKING

from convloom.errors import ConvloomError, ConvloomWarning

if TYPE_CHECKING:
    from convloom.compiler.build import build
    from convloom.compiler.design import Design
    from convloom.compiler.planning import plan
    from convloom.config.project import Project, load
    from convloom.exploration import Exploration, explore
    from convloom.planner.plan import Plan

__all__ = [
    "ConvloomError",
    "ConvloomWarning",
    "Design",
    "Exploration",
    "Plan",
    "Project",
    "build",
    "explore",
    "load",
    "plan",
]

# Each is loaded at its first use, so that the program can take charge of Ctrl-C before the slow imports.
_HOMES = {
    "Design": "compiler.design",
    "Exploration": "exploration",
    "Plan": "planner.plan",
    "Project": "config.project",
    "build": "compiler.build",
    "explore": "exploration",
    "load": "config.project",
    "plan": "compiler.planning",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
