"""Rewrite the tables of docs/schemas.md from the declarations, and from a comparison with Argus.

python -m training.datasets.reference PUBLIC/manifest.csv
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ids_plugin.features.datasets.declaration import LABEL, Column
from ids_plugin.learn.captures import read_captures
from ids_plugin.learn.datasets import DATASETS
from training.datasets.oracle import FIELDS, RECORDS, agreement, comparable

PAGE = Path(__file__).parents[2] / "docs" / "schemas.md"
MARK = "<!-- training/datasets/reference.py writes the rest. -->\n"


def row_of(column: Column) -> str:
    meaning = re.sub(
        r"\{.*?\}", "*x*", column.phrase.replace("{:.0%}", "a share {} of").replace(" of of", " of")
    )
    return f"| {f'`{column.name}`' if column.name else '(no name)'} | {meaning} | {column.status} |"


def _section(name: str, shares: pd.DataFrame | None) -> Iterator[str]:
    yield f"\n### {DATASETS[name].title}\n"
    measured = shares is not None
    if shares is not None:
        (everywhere, benign), counts = shares.loc[RECORDS], shares.attrs
        yield f"Argus gave {counts['all']:,} records, of which {everywhere:.1%} have a match here."
        yield f"Of the {counts['benign']:,} from benign captures, {benign:.1%} have.\n"
    yield "| Column | Meaning | Mark |" + " Same as Argus | In benign captures |" * measured
    yield "|---|---|---|" + "---|---|" * measured
    for column in DATASETS[name].declaration:
        if column.status == LABEL:
            continue
        if shares is not None and column.name in shares.index:
            yield row_of(column) + "".join(f" {share:.1%} |" for share in shares.loc[column.name])
        else:
            yield row_of(column) + " | |" * measured


def main() -> None:
    captures = list(filter(comparable, read_captures(Path(sys.argv[1]))))
    lines = [
        line
        for name in DATASETS
        for line in _section(name, agreement(captures, name) if name in FIELDS else None)
    ]
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
