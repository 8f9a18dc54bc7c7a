"""Sweeps over boards, budgets, clocks and bit widths."""

from convloom.exploration.results import Exploration, Point
from convloom.exploration.sweep import explore

__all__ = ["Exploration", "Point", "explore"]
