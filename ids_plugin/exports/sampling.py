"""What a model is told of flows of which only a few packets were sampled.

At 1:1000, one sampled ping stands for a thousand, but not for a thousand in that second. Scaled up, it
would be a flood. So a slice with few samples is judged by those alone, and scaled only in an alert's totals.
"""

import numpy as np

from ids_plugin.compiled import Array

ENOUGH = 4
"""Samples from which a rate can be told."""

LABEL_BITS = 4
"""On its way through the flow table, the rest of a flow's `application` is the number of its rate."""
_LABEL = (1 << LABEL_BITS) - 1


class ThinSamples:
    def __init__(self) -> None:
        self._rates = np.ones(1 << 16 - LABEL_BITS, np.int64)
        self._numbers: dict[int, int] = {}

    def mark(self, records: Array) -> None:
        """Before the flow table."""
        if records["sampling"].max(initial=1) == 1:
            return
        thin = (records["sampling"] > 1) & (records["src_packets"] + records["dst_packets"] < ENOUGH)
        rates, which = np.unique(records["sampling"][thin], return_inverse=True)
        numbers = np.array([self._number(rate) for rate in rates.tolist()], np.uint16)
        records["application"][thin] |= numbers[which] << LABEL_BITS

    def discount(self, flows: Array) -> None:
        """After it. Slices that have gathered enough samples, as sFlow's do, stay scaled."""
        if self._numbers:
            rates = self._rates[flows["application"] >> LABEL_BITS]
            packets = flows["src_packets"], flows["dst_packets"]
            scaled = (sum(packets) >= ENOUGH * rates) | (packets[0] % rates != 0) | (packets[1] % rates != 0)
            rates[scaled] = 1
            flows["application"][scaled] &= _LABEL
            for name in ("src_packets", "dst_packets", "src_bytes", "dst_bytes"):
                flows[name] //= rates

    def restore(self, flows: Array) -> None:
        """After their features have been taken."""
        if self._numbers:
            flows["sampling"] = self._rates[flows["application"] >> LABEL_BITS]
            self.unmark(flows)

    @staticmethod
    def unmark(flows: Array) -> None:
        flows["application"] &= _LABEL

    def _number(self, rate: int) -> int:
        if rate not in self._numbers and len(self._numbers) + 1 < len(self._rates):
            self._numbers[rate] = len(self._numbers) + 1
            self._rates[len(self._numbers)] = rate
        return self._numbers.get(rate, 0)
