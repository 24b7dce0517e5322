"""Rebuild models/5g-nidd or models/unsw-nb15, and score the recipe.

    python -m training.datasets 5g-nidd   LAB/manifest.csv PUBLIC/manifest.csv Combined.csv
    python -m training.datasets unsw-nb15 LAB/manifest.csv PUBLIC/manifest.csv TRAIN.csv --test TEST.csv

Without --test, 30% of the dataset's distinct rows are held out.
"""

import argparse
import logging
from pathlib import Path

from training.datasets.bundle import Sources, build
from training.probe.results import markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("schema", choices=["5g-nidd", "unsw-nb15"])
    for name in ("lab", "public", "train", "--test", "--out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    bundle = build(options.schema, Sources(options.lab, options.public, options.train, options.test))
    for heading, table in bundle.manifest.card["scores"].items():
        print(f"{heading}\n\n{markdown(table)}\n")
    bundle.save(options.out or Path("models", options.schema))


if __name__ == "__main__":
    main()
