"""Rebuild the default model, and score its recipe on origins left out.

    python -m training.probe LAB/manifest.csv PUBLIC/manifest.csv WORK [--out models/probe]

Rows and models are kept in WORK, so a second run resumes. Empty it after changing the recipe.
"""

import argparse
import logging
from pathlib import Path

from ids_plugin.learn.captures import read_captures
from training.probe import card, folds, results
from training.probe.validation import CrossValidation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("lab", "public", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, default=Path("models/probe"))
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    terms = card.terms_of(options.public)
    public = list(filter(folds.readable, read_captures(options.public)))
    validation = CrossValidation(read_captures(options.lab), folds.split(public), options.work)
    trials = [result for fold in range(folds.FOLDS) for result in validation.trials(fold)]
    scores = results.tables(trials)
    for heading, table in scores.items():
        print(f"{heading}\n\n{results.markdown(table)}\n")
    print(*results.faults(result for result in trials if result.profile == "balanced"), sep="\n")
    extras = card.extras(validation.corpora.common, public)
    validation.final_bundle(card.card(terms, scores), extras).save(options.out)


if __name__ == "__main__":
    main()
