"""Compile a trained CNN into an FPGA accelerator."""

from convloom.compiler import build, plan
from convloom.design import Design
from convloom.errors import ConvloomError, ConvloomWarning
from convloom.exploration import Exploration, explore
from convloom.planner.plan import Plan
from convloom.project import Project, load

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
