"""The specialists side by side: each family's blend of models."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ids_plugin.compiled import Array
from ids_plugin.detect.model import Model
from ids_plugin.detect.specialists.members import Network, Trees
from ids_plugin.detect.specialists.scaling import Scaling

Reader = Callable[[str], Mapping[str, Array]]
"""Gives a bundle's part by name."""
Scorer = Callable[[Array], Array]

LAYOUT, SCALING, NOVELTY, META, GATE_FAMILY = "layout", "scaling", "novelty", "meta", "gate-family"
KIND, GATE = "kind-{}", "gate-{}"  # by the family's number; by profile
_DECIMALS = 4  # the last bits differ between processors, and the meta-classifier must not learn them


class Layout(NamedTuple):
    families: Array
    networks: Array  # the name of each family's architecture
    thresholds: Array  # above which each specialist votes for its family
    members: Array  # the parts that are blended
    blend: Array  # weights, by member and family
    kinds: Array  # bool, by family and kind: which kinds it has


class Panel:
    def __init__(self, layout: Layout, scaling: Scaling, members: list[Scorer]) -> None:
        if layout.blend.shape != (len(members), len(layout.families)):
            raise ValueError("the blend does not fit the specialists")
        self.layout, self.scaling, self.members = layout, scaling, members
        self._mixer = np.random.RandomState(0).random_sample(scaling.numbers_from)

    @classmethod
    def read(cls, read: Reader) -> "Panel":
        layout, scaling = Layout(**read(LAYOUT)), Scaling(**read(SCALING))
        return cls(layout, scaling, [member(read(name), scaling.width) for name in layout.members.tolist()])

    def __call__(self, sequences: Array) -> Array:
        """Each specialist's probability, by row and family."""
        # A network works out each distinct set of categories once a batch, so like rows go together.
        order = np.argsort(sequences[:, : len(self._mixer)] @ self._mixer, kind="stable")
        ordered = sequences[order]
        scores = np.empty((len(sequences), len(self.layout.families)))
        scores[order] = np.column_stack([each(ordered) for each in self.members]) @ self.layout.blend
        return scores.round(_DECIMALS)


def member(arrays: Mapping[str, Array], width: int) -> Scorer:
    return Network(**arrays) if "onnx" in arrays else Trees(Model(**arrays), width)
