"""The trials' results as tables, for the card and the documentation."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ids_plugin.incidents.kinds import BENIGN
from ids_plugin.learn.outcome import summarise
from training.probe.trials import PLAIN, Result

Table = list[dict[str, Any]]


def _grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


def _totals(results: Sequence[Result]) -> dict[str, Any]:
    totals = summarise([result.outcome for result in results])
    return {
        "found": f"{totals['found']} of {totals['attack_captures']}",
        "named": totals["named"],
        "median incidents": totals["median_incidents"],
        "most incidents": totals["most_incidents"],
        "benign alarmed": f"{totals['benign_captures_alarmed']} of {totals['benign_captures']}",
        "false incidents": totals["false_incidents"],
    }


def _delays(results: Sequence[Result]) -> dict[str, Any]:
    delays = [result.delay for result in results if result.delay is not None] or [float("nan")]
    return {"median seconds": round(statistics.median(delays), 1), "most seconds": round(max(delays), 1)}


def tables(results: Sequence[Result]) -> dict[str, Table]:
    default = [result for result in results if result.profile == "balanced"]
    plain = [result for result in results if result.setting == PLAIN]
    by_kind = _grouped(plain, lambda result: result.outcome.capture.kind)
    by_kind.pop(BENIGN)
    kinds = []
    for kind, group in sorted(by_kind.items()):
        profiles = _grouped(group, lambda result: result.profile)
        own = _totals(profiles["balanced"])
        baselines = {
            f"found by {name}": sum(result.outcome.found for result in profiles[name])
            for name in profiles
            if " " in name
        }
        kinds.append(
            {
                "kind": kind,
                "found": own["found"],
                "named": own["named"],
                **_delays(profiles["balanced"]),
                **baselines,
            }
        )
    return {
        "balanced, on origins left out": [
            {"traffic": name, **_totals(group)}
            for name, group in _grouped(default, lambda result: result.setting).items()
        ],
        "profiles and baselines, as captured": [
            {"profile": name, **_totals(group)}
            for name, group in _grouped(plain, lambda result: result.profile).items()
        ],
        "balanced, by kind, with the time to alert": kinds,
    }


def markdown(table: Table) -> str:
    rows = [list(table[0]), ["---"] * len(table[0]), *(row.values() for row in table)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def faults(results: Iterable[Result]) -> Iterable[str]:
    for result in results:
        outcome, benign = result.outcome, result.outcome.capture.kind == BENIGN
        if outcome.false_incidents or outcome.incidents > 5 or not (benign or outcome.named):
            yield (
                f"{result.profile}, {result.setting}: {result.name} ({outcome.capture.kind}) raised "
                f"{outcome.incidents}, {outcome.false_incidents} false; true: {sorted(set(outcome.kinds))}"
            )
