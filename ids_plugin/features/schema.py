"""What a schema is: the columns that a model judges, and how to get them from flow records."""

import functools
import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ids_plugin.compiled import Array
from ids_plugin.errors import UsageError
from ids_plugin.features.encoding import Categories, Encoder
from ids_plugin.features.registry import SCHEMAS
from ids_plugin.flow.record import FOREVER, Cuts


class Rows(NamedTuple):
    """Flow records with their features. The arrays are valid until the extractor's next step."""

    records: Array
    values: Array
    """float32, one column for each of the schema's."""
    times: Array
    """The moment that each row describes. It never decreases, unless the input's clock is set back."""


class Extractor(Protocol):
    """Rows depend on the sequence of records alone, never on how it was cut into batches."""

    def add(self, records: Array) -> Iterator[Rows]: ...

    def advance(self, complete_to: int) -> Iterator[Rows]:
        """Give up the rows that were waiting for more records from before this time."""

    def counters(self) -> dict[str, int]: ...


class ExtractorOptions(NamedTuple):
    capacity: int = 1 << 18
    """How many windows to keep."""
    repeatable: bool = True
    empty: Callable[..., Array] | None = None
    """Like `np.empty`, for a caller with several threads, who must then pass the rows to `Schema.complete`.

    An extractor may put each step's rows in arrays from it, which the caller can keep.
    """


@dataclass(frozen=True)
class Schema:
    name: str
    columns: dict[str, str]
    """Each column's name, and what it means as a phrase with a `{}` for the value."""
    needs: frozenset[str]
    """The groups of flow columns that the source must have."""
    cuts: Cuts
    tick: int
    """A row's time may lie this far before its record's."""
    extractor: Callable[[ExtractorOptions], Extractor]
    categories: Categories = field(default_factory=dict)
    """For each column that is a category, the values that a row's number is an index into."""
    complete: Callable[[Rows], None] = field(default=lambda _: None)
    """The part of an extractor's work that needs no state, and so can be done on any thread."""

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def encoder(self, columns: Sequence[str]) -> Encoder:
        return Encoder(columns, self.names, self.categories)

    def require(self, source: str, has: frozenset[str]) -> None:
        if missing := self.needs - has:
            raise UsageError(
                f"the {self.name} schema needs {', '.join(sorted(missing))}, which {source} lacks; "
                "choose another model or source"
            )


def load_schema(name: str) -> Schema:
    if name not in SCHEMAS:
        raise UsageError(f"packets cannot be mapped to the schema {name!r}; use one of {', '.join(SCHEMAS)}")
    schema: Schema = pkgutil.resolve_name(SCHEMAS[name])
    return schema


def extract_all(extractor: Extractor, batches: Iterable[Array]) -> Iterator[Rows]:
    """The rows of all the flow records of a finite input."""
    for records in batches:
        yield from extractor.add(records)
    yield from extractor.advance(FOREVER)
