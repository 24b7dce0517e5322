"""Random choices for made-up scenes."""

from typing import Any

import numpy as np

from ids_plugin.compiled import Array


class Dice(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def spread(self, low: float, high: float) -> float:
        """A number whose order of magnitude is uniform."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def count(self, low: float, high: float) -> int:
        return int(self.spread(low, high + 1))

    def chance(self, probability: float) -> bool:
        return bool(self.random() < probability)

    def some(self, share: float, count: int) -> Array:
        return self.random(count) < share

    def one_of(self, *options: Any) -> Any:
        return options[self.integers(len(options))]

    def times(self, count: int, rate: float) -> Array:
        """Arrivals at a rate: even, random or in bursts."""
        style = self.random()
        if style < 0.4:
            return np.arange(count) / rate
        if style < 0.8:
            return np.cumsum(self.exponential(1 / rate, count))
        burst = self.count(2, 30)
        return np.asarray(
            np.arange(count) // burst * burst / rate + np.arange(count) % burst * min(1e-4, 1 / rate)
        )

    def sizes(self, low: float, high: float, count: int) -> Array:
        """One typical size, repeated exactly or with some spread."""
        sizes = self.spread(low, high) * self.lognormal(0, self.one_of(0, 0, 0.1, 0.5), count)
        return np.clip(sizes, 1, 1.2 * high).astype(np.int64)
