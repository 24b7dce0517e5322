"""A sweep's false positives against its false negatives, as one SVG file that needs nothing else."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

_WIDTH, _HEIGHT = 860, 560
_LEFT, _RIGHT, _TOP, _BOTTOM = 80, 660, 60, 500
_COLOURS = {
    "DT": "#0072b2",
    "RF": "#009e73",
    "ET": "#e69f00",
    "HGB": "#cc79a7",
    "LR": "#56b4e9",
    "ONNX": "#d55e00",
}
_INK, _GRID = "#222", "#e4e4e4"


class _Axis:
    """Logarithmic in one more than the count, so that 0 has a place."""

    def __init__(self, counts: list[int], start: int, end: int) -> None:
        self._low, self._high = math.log1p(min(counts)) - 0.15, math.log1p(max(counts)) + 0.15
        self._start, self._end = start, end
        steps = (1, 2, 5) if self._high - self._low > 1.5 else range(1, 10)
        round_numbers = [0, *(step * 10**power for power in range(10) for step in steps)]
        self.ticks = [tick for tick in round_numbers if self._low <= math.log1p(tick) <= self._high]

    def __call__(self, count: int) -> float:
        share = (math.log1p(count) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)


def draw_plane(report: Mapping[str, Any]) -> str:
    """`report` comes from `Sweep.report`. Hovering over a point names it."""
    lines = [*report["detectors"], *report["profiles"].values()]
    # The front's far ends flag nearly everything or nothing, and would squeeze the rest into a corner.
    most = {error: 1.5 * max(line[error] for line in lines) + 1 for error in ("fp", "fn")}
    front = [line for line in report["front"] if all(line[error] <= most[error] for error in most)]
    x = _Axis([line["fp"] for line in lines + front], _LEFT, _RIGHT)
    y = _Axis([line["fn"] for line in lines + front], _BOTTOM, _TOP)
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}")
    svg.set("style", "font: 13px sans-serif")
    _add(svg, "rect", width=_WIDTH, height=_HEIGHT, fill="white")
    rows = report["validation"]
    title = f"Errors on {rows['benign']:,} benign and {rows['attack']:,} attack validation rows"
    _add(svg, "text", title, x=_LEFT, y=34, font_size=17)
    _draw_axes(svg, x, y)

    steps = "".join(f"H{x(line['fp'])}V{y(line['fn'])}" for line in front[1:])
    _add(svg, "path", d=f"M{x(front[0]['fp'])} {y(front[0]['fn'])}{steps}", fill="none", stroke=_INK)
    for line in report["detectors"]:
        first, *experts = line["detector"].split("-")
        dot = _dot(svg, (x(line["fp"]), y(line["fn"])), _COLOURS[first], filled=bool(experts))
        _add(dot, "title", f"{line['detector']}: FP {line['fp']:,}, FN {line['fn']:,}, F1 {line['f1']:.4f}")
    names = defaultdict(list)
    for name, line in report["profiles"].items():
        names[x(line["fp"]), y(line["fn"])].append(name)
    label_at = -math.inf
    for (across, down), together in sorted(names.items(), key=lambda item: item[0][1]):
        label_at = max(down - 8, label_at + 14)
        _add(svg, "circle", cx=across, cy=down, r=7, fill="none", stroke=_INK, stroke_width=2)
        halo = {"stroke": "white", "stroke_width": 3, "paint_order": "stroke", "font_weight": "bold"}
        _add(svg, "text", ", ".join(together), x=across + 10, y=label_at, **halo)
    _draw_legend(svg, {line["detector"].split("-")[0] for line in report["detectors"]})
    return ElementTree.tostring(svg, "unicode") + "\n"


def _draw_axes(svg: ElementTree.Element, x: _Axis, y: _Axis) -> None:
    for tick in x.ticks:
        _add(svg, "path", d=f"M{x(tick)} {_TOP}V{_BOTTOM}", stroke=_GRID)
        _add(svg, "text", f"{tick:,}", x=x(tick), y=_BOTTOM + 18, text_anchor="middle")
    for tick in y.ticks:
        _add(svg, "path", d=f"M{_LEFT} {y(tick)}H{_RIGHT}", stroke=_GRID)
        _add(svg, "text", f"{tick:,}", x=_LEFT - 8, y=y(tick) + 4, text_anchor="end")
    _add(svg, "path", d=f"M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}", fill="none", stroke=_INK)
    across, down = (_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2
    _add(svg, "text", "False positives (false alarms)", x=across, y=_BOTTOM + 42, text_anchor="middle")
    turned = f"translate(22 {down}) rotate(-90)"
    _add(svg, "text", "False negatives (missed attacks)", transform=turned, text_anchor="middle")


def _draw_legend(svg: ElementTree.Element, first_stages: set[str]) -> None:
    entries = [(f"{name} first", colour, True) for name, colour in _COLOURS.items() if name in first_stages]
    left, down = _RIGHT + 40, _TOP
    for text, colour, filled in [*entries, ("without experts", "#777", False)]:
        down += 22
        _dot(svg, (left, down), colour, filled=filled)
        _add(svg, "text", text, x=left + 14, y=down + 4)
    _add(svg, "path", d=f"M{left - 7} {down + 30}h14", stroke=_INK)
    _add(svg, "text", "Pareto front, with", x=left + 14, y=down + 34)
    _add(svg, "text", "tuned thresholds", x=left + 14, y=down + 50)


def _dot(
    svg: ElementTree.Element, at: tuple[float, float], colour: str, *, filled: bool
) -> ElementTree.Element:
    return _add(svg, "circle", cx=at[0], cy=at[1], r=3.5, stroke=colour, fill=colour if filled else "white")


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: object) -> ElementTree.Element:
    element = ElementTree.SubElement(
        parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    )
    element.text = text
    return element
