"""Where a replay's CPU time goes."""

import cProfile
import pstats
import time
from pathlib import Path
from typing import Any

from ids_plugin.capture.files import Reading
from ids_plugin.detect.bundle import load_detector
from ids_plugin.formats.messages import to_messages
from ids_plugin.replay import replay
from ids_plugin.settings import Settings

_STAGES = {
    "read": ("/capture/", "readinto"),
    "decode": ("/decode/", "/subscribers/"),
    "flows": ("/flow/table",),
    "features": ("/features/",),
    "trees": ("/detect/",),
    "incidents": ("/incidents/", "/formats/"),
}


def stage_seconds(capture: Path) -> dict[str, float]:
    """Time in libraries counts as "other", and so does claiming the tables' memory."""
    detector = load_detector("probe")

    def run() -> None:
        replay(
            [capture], detector, Settings(), lambda alerts: _drop(to_messages(alerts, "eve", "")), Reading()
        )

    run()
    profile = cProfile.Profile(time.process_time)
    profile.runcall(run)
    seconds = dict.fromkeys([*_STAGES, "other"], 0.0)
    statistics: Any = pstats.Stats(profile)
    for (file, _, function), (_, _, own, *_) in statistics.stats.items():
        stages = (stage for stage, marks in _STAGES.items() if any(mark in file + function for mark in marks))
        seconds[next(stages, "other")] += own
    return seconds


def _drop(_: object) -> None:
    """Alerts are formatted, and go nowhere."""
