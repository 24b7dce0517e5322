"""A bundle as the first release wrote it, from made-up rows. Never rebuild it."""

from pathlib import Path

import numpy as np
import pytest

from ids_plugin.detect.bundle import load_detector

HERE = Path(__file__).parent


@pytest.mark.parametrize("profile", ["balanced", "recall", "quiet"])
@pytest.mark.parametrize("way", ["gated", "exact"])
def test_a_stored_bundle_judges_as_it_did(profile, way):
    detector = load_detector(HERE / "format-1", profile, exact=way == "exact")
    with np.load(HERE / "format-1-verdicts.npz") as stored:
        assert np.array_equal(detector.judge(stored["rows"]), stored[f"{profile}-{way}"])
        assert detector.explain(stored["rows"][-1]).drivers
