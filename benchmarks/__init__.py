"""Measurements that are too slow, or too dependent on the machine, for the tests."""

from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"  # real models and data, beside the checkout
