"""The paper's tables in Markdown. A cell holds each of our runs' figure, then the paper's in brackets."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from ids_plugin.detect.profile import LEARNERS
from ids_plugin.learn.choose import REFERENCE
from ids_plugin.learn.display import table
from training.study.paper import EXPERT_SWAPS, SUBSTITUTIONS, Figures, Published

Cell = Callable[[Figures, str], str]
Baseline = Callable[[str], str]


def _first_stage(detector: str) -> str:
    return detector.partition("-")[0]


def _value(name: str, of: Baseline = str) -> Cell:
    style = "," if name in ("fp", "fn") else ".4f"
    return lambda figures, detector: format(getattr(figures.scores[of(detector)], name), style)


def _change(name: str, baseline: Baseline) -> Cell:
    def cell(figures: Figures, detector: str) -> str:
        after, before = (getattr(figures.scores[each], name) for each in (detector, baseline(detector)))
        if name == "f1":
            return f"{after - before:+.4f}"
        return f"{after / before - 1:+.1%}" if before else f"0→{after}"

    return cell


def _errors(baseline: Baseline) -> dict[str, Cell]:
    names = ("fp", "fn", "f1")
    values = {name.upper(): _value(name) for name in names}
    return values | {f"Δ{name.upper()}": _change(name, baseline) for name in names}


_FROM_FIRST_STAGE, _FROM_REFERENCE = _errors(_first_stage), _errors(lambda _: REFERENCE)
_ALONE = {f"{name.upper()} of G": _value(name, _first_stage) for name in ("fp", "fn", "f1")}
STANDARD = {name.capitalize(): _value(name) for name in ("accuracy", "precision", "recall")}
STANDARD |= {name.upper(): _value(name) for name in ("f1", "fp", "fn")}
_COSTS: dict[str, Cell] = {
    "G, µs": lambda figures, learner: f"{figures.costs[learner].first_stage:.2f}",
    "Pipeline, µs": lambda figures, learner: f"{figures.costs[learner].pipeline:.2f}",
    "Rows a second": lambda figures, learner: f"{round(1e6 / figures.costs[learner].pipeline, -3):,.0f}",
    "Overhead": lambda figures, learner: (
        f"{(cost := figures.costs[learner]).pipeline / cost.first_stage:.1f}"
    ),
    "MB": lambda figures, learner: f"{figures.costs[learner].megabytes:.2f}",
}


def side_by_side(runs: Sequence[Figures], paper: Figures, detectors: str, cells: Mapping[str, Cell]) -> str:
    def text(cell: Cell, detector: str) -> str:
        return f"{' / '.join(cell(run, detector) for run in runs)} ({cell(paper, detector)})"

    rows = ([name, *(text(cell, name) for cell in cells.values())] for name in detectors.split())
    return table(["Detector", *cells], rows)


def paper_tables(runs: Sequence[Figures], paper: Published) -> Iterator[str]:
    changes = {name: _FROM_FIRST_STAGE[name] for name in ("ΔFP", "ΔFN", "F1")}
    for title, detectors, cells in [
        ("Table 3: experts behind DT, against DT alone", EXPERT_SWAPS, changes),
        ("Table 4: profiles, against DT-DT-DT", paper.profiles, _FROM_REFERENCE),
        ("Tables 5 and A3: a weak first stage, against LR alone", paper.weak_filters, _FROM_FIRST_STAGE),
        ("Table 6: standard scores", paper.representatives, STANDARD),
        ("Table 7: the cost of seven models of one learner", " ".join(LEARNERS), _COSTS),
        ("Table A1: substitutions, against G alone", SUBSTITUTIONS, _ALONE | _FROM_FIRST_STAGE),
        ("Table A2: mixed triples, against DT-DT-DT", paper.hybrids, _FROM_REFERENCE),
    ]:
        yield f"### {title}"
        yield side_by_side(runs, paper.figures, detectors, cells)


def claims(runs: Sequence[Figures], paper: Published) -> str:
    """What the paper's main claims come to in each run."""
    published = paper.figures.scores

    def helped(figures: Figures, name: str, sign: int, detectors: Sequence[str]) -> str:
        pairs = ((figures.scores[each], figures.scores[_first_stage(each)]) for each in detectors)
        count = sum(sign * (getattr(after, name) - getattr(before, name)) > 0 for after, before in pairs)
        return f"{count} of {len(detectors)}"

    def column(figures: Figures) -> list[str]:
        triples = [name for name in figures.scores if "-" in name and _first_stage(name) != "LR"]
        best = max(triples, key=lambda name: figures.scores[name].f1)
        return [
            helped(figures, "fn", -1, SUBSTITUTIONS.split()),
            helped(figures, "f1", 1, SUBSTITUTIONS.split()),
            helped(figures, "fn", -1, triples),
            helped(figures, "f1", 1, paper.weak_filters.split()[1:]),
            f"{best}, {figures.scores[best].f1:.4f}",
            f"{max(abs(figures.scores[name].f1 - each.f1) for name, each in published.items()):.4f}",
        ]

    questions = [
        "Triples of table A1 that miss fewer attacks than their G",
        "Triples of table A1 with a higher F1 than their G",
        "All tree triples tried that miss fewer attacks than their G",
        "Triples of table 5 with a higher F1 than LR",
        "The best tree triple on the test rows, and its F1",
        f"The largest gap to the paper's F1, over its {len(published)} detectors",
    ]
    sources = [*runs, paper.figures]
    return table(["", *(each.title for each in sources)], zip(questions, *map(column, sources), strict=True))
