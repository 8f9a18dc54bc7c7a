"""report.html: one offline page without scripts, made from a folder's JSON alone."""

from collections.abc import Mapping
from typing import Any

from convloom.codegen.report.charts import roofline, tradeoff
from convloom.codegen.report.graph import draw_graph
from convloom.codegen.templates import make_environment
from convloom.planner.board_limits import clock_note
from convloom.planner.link import link_note
from convloom.planner.target.resources import RESOURCE_LABELS
from convloom.planner.words.limits import LIMITS

_TIME_UNITS = {"s": 1.0, "ms": 1e-3, "\N{MICRO SIGN}s": 1e-6, "ns": 1e-9}


def report_html(
    plan: Mapping[str, Any], figures: Mapping[str, Any], synthesis: Mapping[str, Any] | None = None
) -> bytes:
    """From the contents of plan.json and model/figures.json, and what `convloom synth --json` prints."""
    environment = make_environment()
    environment.filters["count"] = "{:,}".format
    environment.filters["duration"] = _duration
    used = (synthesis or {}).get("core") or (synthesis or plan)[
        "resources"
    ]  # a route also counts the top level
    page = environment.get_template("report/report.html.j2").render(
        figures,
        plan=plan,
        synthesis=synthesis,
        limit=LIMITS[plan["limited_by"]],
        clock_note=clock_note(figures["board"].get("pll_mhz"), plan["clock_mhz"]),
        link_note=link_note(plan.get("link")),
        used=used,
        over_budget=[key for key in RESOURCE_LABELS if used[key] > plan["budget"][key]],
        resource_labels=RESOURCE_LABELS,
        drawing=draw_graph(plan, figures),
        roofline=roofline(plan, figures),
        tradeoff=tradeoff(plan),
    )
    return page.encode(errors="xmlcharrefreplace")


def _duration(seconds: float) -> str:
    """To three digits, in the largest unit of which there is at least one."""
    rounded = float(f"{seconds:.3g}")
    unit = next((unit for unit, size in _TIME_UNITS.items() if rounded >= size), "ns")
    return f"{rounded / _TIME_UNITS[unit]:g} {unit}"
