"""report.html, as headless Chromium lays it out."""

import json
import os
import re
import subprocess
from html import unescape
from itertools import pairwise

import pytest

import convloom
from convloom.codegen.report import report_html
from convloom.codegen.report.charts import tradeoff
from tests.support.environment import program

QUIET = "--disable-gpu", "--disable-background-networking", "--disable-component-update", "--no-first-run"

# Runs in a page that frames the report, which has no script of its own and forbids any.
PROBE = """<iframe src="report.html" width="%d" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const middle = (element) => { const box = element.getBoundingClientRect(); return box.top + box.height / 2; };
  const inside = (element) => {
    const box = element.getBoundingClientRect(), frame = element.ownerSVGElement.getBoundingClientRect();
    return box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
  };
  const rows = all("#graph tbody tr"), titles = (selector) => all(selector).map((dot) => dot.textContent);
  document.querySelector("pre").textContent = JSON.stringify({
    sections: Object.fromEntries(all("section").map((section) => [section.id, section.innerText])),
    tags: [...new Set(all("*").map((element) => element.localName))],
    links: all("[src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    misaligned: all("#graph circle").filter((dot, row) => Math.abs(middle(dot) - middle(rows[row])) > 2).length,
    edges: all("#graph path").length,
    clipped: all(".chart circle, .chart text").filter((element) => !inside(element)).length,
    bars: all("#cycles .bar i").map((bar) => bar.offsetWidth / bar.parentElement.offsetWidth),
    points: {roofline: titles("#roofline .layer"), tradeoff: titles("#tradeoff .layer")},
  });
};
</script>"""


def look_at(page, scratch, width=1100):
    (scratch / "report.html").write_bytes(page)
    (scratch / "probe.html").write_text(PROBE % width)
    command = [
        program("chromium-headless-shell", "CONVLOOM_CHROMIUM"),
        *QUIET,
        "--allow-file-access-from-files",
    ]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [
        f"--user-data-dir={scratch / 'profile'}",
        "--dump-dom",
    ]
    result = subprocess.run(
        [*command, (scratch / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(unescape(re.search(r"<pre>(.+?)</pre>", result.stdout, re.DOTALL)[1]))


def check_report(folder, scratch, width=1100):
    plan = convloom.Design.open(folder).plan
    figures = json.loads((folder / "model/figures.json").read_text())
    seen = look_at((folder / "report.html").read_bytes(), scratch, width)
    text = seen["sections"]
    engines = ["tradeoff"] if plan["architecture"] == "tiled" else []
    assert list(text) == ["summary", "graph", "cycles", "resources", "roofline", *engines, "error"]
    assert [seen[key] for key in ("links", "overflow", "misaligned", "clipped")] == [0, 0, 0, 0]
    for words in (
        "It fits",
        f"{plan['cycles_per_frame']:,} cycles per frame",
        "Limited by",
        "Accuracy simulated",
    ):
        assert words in text["summary"]
    assert seen["edges"] == sum(len(set(node["inputs"])) for node in figures["graph"])
    cycles = [layer["cycles"] for layer in plan["layers"]]
    assert seen["bars"] == pytest.approx([count / max(cycles) for count in cycles], abs=0.01)
    assert [title.rsplit(":", 1)[0] for title in seen["points"]["roofline"]] == [
        layer["name"] for layer in plan["layers"] if layer["macs"]
    ]
    for layer in plan["layers"]:
        assert f"{layer['name']}\t\n\t{figures['layer_sqnr_db'][layer['name']]:.1f}" in text["error"]
    for section in ("cycles", "resources", "roofline", "error"):
        assert re.search("estimated|simulated", text[section])
    return plan, seen


@pytest.mark.slow
@pytest.mark.parametrize("width", [1100, 400])
def test_a_stream_designs_page(examples, tmp_path, width):
    plan, seen = check_report(examples["every_kernel"], tmp_path, width)
    # The page leaves out those within a layer.
    between_layers = (fifo for fifo in plan["fifos"] if not fifo["name"].endswith("_window_out"))
    shortcut = max(between_layers, key=lambda fifo: fifo["depth"])
    times = "\N{MULTIPLICATION SIGN}"
    assert times.join("5232") in seen["sections"]["graph"]  # the first layer's pinned lanes
    assert f"{shortcut['depth']}{times}{shortcut['bits']} (" in seen["sections"]["graph"]


def test_a_tiled_designs_page(tiled_example, tmp_path):
    plan, seen = check_report(tiled_example, tmp_path)
    assert len(seen["points"]["tradeoff"]) == len(plan["tradeoff"]) > 2
    for title, layer in zip(
        seen["points"]["roofline"], (one for one in plan["layers"] if one["macs"]), strict=True
    ):
        assert float(title.split(": ")[1].split()[0]) == pytest.approx(layer["intensity"], rel=0.01)
        tile = "\N{MULTIPLICATION SIGN}".join(str(layer["tile"][key]) for key in ("m", "n", "rows", "cols"))
        assert tile in seen["sections"]["graph"]


def test_the_trade_off_falls_whatever_uram_each_engine_takes():
    engines = [
        {"bram18": bram18, "uram": uram, "cycles_per_frame": cycles}
        for bram18, uram, cycles in ((22, 49, 900), (38, 43, 300), (216, 42, 200))
    ]
    chart = tradeoff({"tradeoff": engines, "resources": engines[-1], "cycles_per_frame": 200})
    assert all(left < right and high < low for (left, high), (right, low) in pairwise(chart.line))
    assert chart.line[-1] == chart.points[-1][:2]


@pytest.mark.slow
def test_names_stay_text(examples, tmp_path):
    name = '"><marquee>é</title></svg><img src=x>&amp;'
    plan, figures = (
        json.loads(re.sub('"(first|model|Kria KV260)"', lambda _: json.dumps(name), path.read_text()))
        for path in (examples["every_kernel"] / file for file in ("plan.json", "model/figures.json"))
    )
    plan["loss_check"] = {"loss": 0.25, "max_loss": 1.0, "measure": name, "samples": 50}
    seen = look_at(report_html(plan, figures), tmp_path)
    assert f"the loss is 0.25 {name}" in seen["sections"]["summary"]
    assert not {"marquee", "img"} & set(seen["tags"])
    assert all(name in seen["sections"][section] for section in ("summary", "graph", "cycles", "error"))
