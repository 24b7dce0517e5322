"""The information elements that are read, and the place that each has among a record's values."""

from collections.abc import Sequence

import numpy as np

from ids_plugin.compiled import Array

VARIABLE = 65535
REVERSE = 29305
"""The enterprise number that RFC 5103 gives to the reverse direction."""

Field = tuple[int, int, int]
"""An enterprise number, an element and a length."""

# A time is two places, its start and its end. An IPv6 address is two as well.
(
    SRC4, DST4, SRC6, _SRC6_LOW, DST6, _DST6_LOW, SRC_PORT, DST_PORT, PROTOCOL, FLAGS, REPLY_FLAGS,
    PACKETS, BYTES, REPLY_PACKETS, REPLY_BYTES, ICMP_BOTH, ICMP_TYPE, ICMP_CODE, INITIATOR,
    START, END, DURATION, BOOT, SAMPLER, INTERFACE, TEMPLATE, INTERVAL, SPACE, SIZE, POPULATION, PROBABILITY,
    TEID, REPLY_TEID, QFI, IMSI, FRAME_AT, _FRAME_END, FRAME_LENGTH, PLACES,
) = range(39)  # fmt: skip

# How a field's bytes become a value.
SKIP, NUMBER, MERGE, ADDRESS6, DIGITS, SECTION = range(6)
# What a time is counted in, and from.
SECONDS, MILLISECONDS, MICROSECONDS, NTP, UPTIME, BEFORE_EXPORT = range(1, 7)
# Bytes that are counted without their IP and transport headers.
PAYLOAD = 7

STEP = np.dtype([("length", "i4"), ("how", "i2"), ("place", "i2")])

_Element = int | tuple[int, int]
_OBSERVED: dict[_Element, int] = {325: NTP, 324: NTP, 323: MILLISECONDS, 322: SECONDS}
_TIMES: dict[int, dict[_Element, int]] = {
    START: {156: NTP, 154: NTP, 152: MILLISECONDS, 158: BEFORE_EXPORT, 22: UPTIME, 150: SECONDS},
    END: {157: NTP, 155: NTP, 153: MILLISECONDS, 159: BEFORE_EXPORT, 21: UPTIME, 151: SECONDS, **_OBSERVED},
    DURATION: {162: MICROSECONDS, 161: MILLISECONDS},
}
_UNITS: dict[int, dict[_Element, int]] = {**_TIMES, BYTES: {231: PAYLOAD}, REPLY_BYTES: {232: PAYLOAD}}
# TCP's ports and UDP's, and ICMP's type and code in each IP version. A record fills in one of a pair.
_TWINS: dict[_Element, int] = {182: 180, 183: 181, 32: 139, 176: 178, 177: 179}
_V9_SCOPES = {2: 10, 5: 145}  # an interface and a template, as elements
# For each place, the elements that can fill it. The first that a template has is used.
_ELEMENTS: dict[int, Sequence[_Element]] = {
    SRC4: [8],
    DST4: [12],
    SRC6: [27],
    DST6: [28],
    SRC_PORT: [7, 182, 180],
    DST_PORT: [11, 183, 181],
    PROTOCOL: [4],
    FLAGS: [6],
    REPLY_FLAGS: [(REVERSE, 6)],
    PACKETS: [2, 298, 86, 24],
    BYTES: [1, 231, 85, 23],
    REPLY_PACKETS: [(REVERSE, 2), 299, (REVERSE, 86)],
    REPLY_BYTES: [(REVERSE, 1), 232, (REVERSE, 85)],
    ICMP_BOTH: [32, 139],
    ICMP_TYPE: [176, 178],
    ICMP_CODE: [177, 179],
    INITIATOR: [239],
    **{place: list(units) for place, units in _TIMES.items()},
    BOOT: [160],
    SAMPLER: [302, 48],
    INTERFACE: [10],
    TEMPLATE: [145],
    INTERVAL: [305, 50, 34],
    SPACE: [306],
    SIZE: [309],
    POPULATION: [310],
    PROBABILITY: [311],
    TEID: [507],
    REPLY_TEID: [(REVERSE, 507)],
    QFI: [509],
    IMSI: [455],
    FRAME_AT: [315, 313],
    FRAME_LENGTH: [312],
}
_IP_SECTION = 313
_READ_AS = {SRC6: ADDRESS6, DST6: ADDRESS6, IMSI: DIGITS, FRAME_AT: SECTION}

LAYOUT = np.dtype([("has", "u1", PLACES), ("units", "u1", PLACES), ("raw_ip", "u1"), ("shortest", "i8")])
"""What a template gives. `shortest` is the length of a record whose variable fields are all empty."""


def plan(fields: Sequence[Field], scopes: int = 0) -> tuple[Array, Array]:
    """The steps that read a record, and its layout. The first `scopes` fields are NetFlow v9's scopes.

    Of a repeated element the first is read. One whose length its type forbids is not.
    """
    found: dict[_Element, int] = {}
    for at, (enterprise, element, length) in enumerate(fields):
        known_as = _V9_SCOPES.get(element, 0) if at < scopes else element
        if length:
            found.setdefault((enterprise, known_as) if enterprise else known_as, at)
    layout, used = np.zeros(1, LAYOUT), {}
    for place, candidates in _ELEMENTS.items():
        for each in candidates:
            if each in found and _fits(place, fields[found[each]][2]):
                used[found[each]] = place
                layout["has"][0, place], layout["units"][0, place] = 1, _UNITS.get(place, {}).get(each, 0)
                layout["raw_ip"] |= each == _IP_SECTION
                if (twin := _TWINS.get(each, -1)) in found and _fits(place, fields[found[twin]][2]):
                    used[found[twin]] = place
                break
    steps: list[tuple[int, int, int]] = []
    for at, (_, _, length) in enumerate(fields):
        if at in used:
            filled = any(how == NUMBER and place == used[at] for _, how, place in steps)
            how = MERGE if filled else _READ_AS.get(used[at], NUMBER)
            steps.append((-1 if length == VARIABLE else length, how, used[at]))
        elif length != VARIABLE and steps and steps[-1][1] == SKIP and steps[-1][0] >= 0:
            steps[-1] = steps[-1][0] + length, SKIP, 0
        else:
            steps.append((-1 if length == VARIABLE else length, SKIP, 0))
    layout["shortest"] = sum(1 if length == VARIABLE else length for *_, length in fields)
    return np.array(steps, STEP), layout


def _fits(place: int, length: int) -> bool:
    if place in (SRC4, DST4, SRC6, DST6):
        return length == (4 if place in (SRC4, DST4) else 16)
    return place in _READ_AS or length <= 8
