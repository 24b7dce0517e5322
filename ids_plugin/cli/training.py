"""The commands that fit and score models."""

import dataclasses
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ids_plugin.cli import options
from ids_plugin.errors import UsageError
from ids_plugin.features.registry import SCHEMAS

if TYPE_CHECKING:
    from ids_plugin.detect.graph import Graph
    from ids_plugin.learn.sources import Data


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number.", param, ctx)
        return number


_POSITIVE = _Number(0, 1e9, min_open=True)

_data = click.option(
    "--data",
    "paths",
    type=options.INPUT_FILE,
    multiple=True,
    required=True,
    help="A dataset's file, or a manifest of labelled captures. It can be repeated.",
)
_relabel = click.option(
    "--relabel-floods", is_flag=True, help="In 5G-NIDD, call unanswered 42-byte UDP a flood even if Benign."
)
_page = click.option("--report", "page", type=options.OUTPUT_FILE, help="Also write an HTML page here.")
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
_FITTING = [
    click.option("--schema", required=True, metavar="NAME", help=f"One of {', '.join(SCHEMAS)}."),
    _data,
    click.option(
        "--protocol",
        type=click.Choice(["leak-free", "paper"]),
        default="leak-free",
        show_default=True,
        help="paper keeps the columns that give away a row's label.",
    ),
    click.option("--mapped-columns", is_flag=True, help="Use only the columns that packets give."),
    _relabel,
    click.option(
        "--rows-per-capture",
        type=click.IntRange(1),
        default=2000,
        show_default=True,
        help="The most distinct rows of each label to take from one capture.",
    ),
    click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="LEARNER.NAME=VALUE",
        help="A scikit-learn parameter, such as RF.n_estimators=50; for specialists, epochs=20. Repeatable.",
    ),
    click.option(
        "--no-attack-rows", is_flag=True, help="Keep no sample of attack rows in the bundle. adapt needs one."
    ),
    click.option(
        "--first-stage", type=options.INPUT_FILE, help="Your own classifier in ONNX, as the first stage ONNX."
    ),
    click.option(
        "--first-stage-columns",
        default="",
        metavar="A,B,...",
        help="The columns of its input matrix, in order.",
    ),
]


def _fitting(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FITTING):
        command = option(command)
    return command


def _gather(flags: dict[str, Any]) -> "Data":
    from ids_plugin.learn.sources import Selection, gather

    selection = Selection(
        flags["protocol"] == "paper",
        flags["mapped_columns"],
        flags["relabel_floods"],
        flags["rows_per_capture"],
    )
    return gather(flags["paths"], flags["schema"].lower(), selection)._replace(
        keepable=not flags["no_attack_rows"]
    )


def _graph(flags: dict[str, Any]) -> "Graph | None":
    from ids_plugin.learn.train import read_graph

    if flags["first_stage_columns"] and not flags["first_stage"]:
        raise UsageError("--first-stage-columns describes an ONNX file; give it with --first-stage")
    return read_graph(flags["first_stage"], flags["first_stage_columns"]) if flags["first_stage"] else None


@click.command()
@_fitting
@click.option(
    "--detector",
    metavar="G-EM-EB",
    help="The learners of the first stage and the two branches, from DT, RF, ET and HGB. G may also be LR or "
    "ONNX, or stand alone. Or specialists, the networks.  [default: HGB-HGB-HGB, or ONNX-HGB-HGB]",
)
@click.option("--out", type=options.OUTPUT_FOLDER, required=True, help="The bundle's folder.")
def train(detector: str | None, out: Path, **flags: Any) -> None:
    """Fit one detector on every row, and save it as the profile `balanced`."""
    from ids_plugin.detect.folder import check_destination
    from ids_plugin.detect.profile import ONNX, SPECIALISTS, Profile
    from ids_plugin.learn import train as training

    graph = _graph(flags)
    profile = Profile(detector or f"{ONNX if graph else 'HGB'}-HGB-HGB")
    if bool(graph) != profile.detector.startswith(ONNX):
        raise UsageError(
            "--first-stage and a detector that begins with ONNX go together; give both or neither"
        )
    check_destination(out)
    if profile.detector == SPECIALISTS:
        from ids_plugin.learn.specialists.recipe import recipe_from
        from ids_plugin.learn.specialists.train import train_specialists

        manifest = train_specialists(recipe_from(flags["changes"]), _gather(flags), out).manifest
    else:
        recipe = training.recipe_for(flags["schema"].lower(), flags["changes"])
        bundle = training.train(out.resolve().name, _gather(flags), profile, recipe, graph)
        bundle.save(out)
        manifest = bundle.manifest
    click.echo(f"Wrote {out}: {manifest.card['summary']}", err=True)


@click.command()
@options.model
@options.profile
@_data
@_relabel
@_json
@_page
def evaluate(
    paths: tuple[Path, ...], relabel_floods: bool, as_json: bool, page: Path | None, **flags: Any
) -> None:
    """Score a model on labelled rows or captures."""
    from ids_plugin.detect.bundle import load_detector
    from ids_plugin.learn import evaluate as scoring
    from ids_plugin.learn.display import evaluation_text
    from ids_plugin.report.scores import write_evaluation

    options.check_output(page, tuple(map(str, paths)))
    settings = options.settings_from(flags)
    result = scoring.evaluate(
        load_detector(settings.model, settings.profile, exact=True), paths, relabel=relabel_floods
    )
    click.echo(json.dumps(result) if as_json else evaluation_text(result))
    if page:
        write_evaluation(result, page, paths)


@click.command()
@_fitting
@click.option("--learners", default="DT,RF,ET,HGB", show_default=True, help="The tree learners to try.")
@click.option(
    "--miss-cost",
    type=_POSITIVE,
    default=10.0,
    show_default=True,
    metavar="N",
    help="For recall: a missed attack costs as much as N false alarms.",
)
@click.option(
    "--false-alarm-budget",
    type=_Number(0, 1),
    default=0.005,
    show_default=True,
    metavar="SHARE",
    help="For quiet: the share of benign rows that it may flag.",
)
@click.option("--max-megabytes", type=_POSITIVE, metavar="N", help="A cap on a profile's size in memory.")
@click.option("--max-microseconds", type=_POSITIVE, metavar="N", help="A cap on a profile's time for a row.")
@click.option(
    "--out", type=options.OUTPUT_FOLDER, help="Save a bundle with the five profiles in this folder."
)
@click.option(
    "--plane",
    type=options.OUTPUT_FILE,
    help="Where to draw the errors, as SVG.  [default: plane.svg, inside --out if that is given]",
)
@options.ray
@_json
@_page
def sweep(
    learners: str, out: Path | None, plane: Path | None, as_json: bool, page: Path | None, **flags: Any
) -> None:
    """Score every detector on held-out rows, and choose five profiles."""
    from ids_plugin.detect.folder import check_destination
    from ids_plugin.learn.choose import Wishes
    from ids_plugin.learn.display import sweep_text
    from ids_plugin.learn.plane import draw_plane
    from ids_plugin.learn.sweep import Plan, Sweep
    from ids_plugin.learn.train import recipe_for
    from ids_plugin.report.scores import write_sweep

    options.check_output(page, tuple(map(str, [*flags["paths"], flags["first_stage"], plane])))
    wishes = Wishes(**{name: flags[name] for name in Wishes._fields if flags[name] is not None})
    recipe = recipe_for(flags["schema"].lower(), flags["changes"])
    plan = Plan(recipe, learners.upper().replace(",", " ").split(), _graph(flags))
    if out:
        check_destination(out)
    if not (out and plane and plane.resolve().parent == out.resolve()):
        options.check_output(plane, tuple(map(str, [*flags["paths"], flags["first_stage"]])))
    if flags["ray"] is None:
        swept = Sweep(_gather(flags), plan)
    else:
        from ids_plugin.parallel import cluster

        with cluster.connected(flags["ray"]):
            swept = Sweep(_gather(flags), dataclasses.replace(plan, spread=cluster.spread))
    report = swept.report(wishes)
    if out:
        swept.bundle(out.resolve().name, wishes).save(out)
    plane = plane or (out or Path()) / "plane.svg"
    plane.write_text(draw_plane(report), encoding="utf-8")
    click.echo(json.dumps(report) if as_json else sweep_text(report))
    if page:
        write_sweep(report, page, flags["paths"])
    click.echo(f"Wrote {f'{out} and ' if out else ''}{plane}", err=True)
