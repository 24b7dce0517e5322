"""Reads one PFCP message (TS 29.244) into a MESSAGE record, keeping only what names a subscriber."""

import numpy as np

from ids_plugin.compiled import Array, Record, inline
from ids_plugin.flow.address import IPV4_MAPPED
from ids_plugin.wire import be16, be32, be64, byte

HEARTBEAT, HEARTBEAT_RESPONSE, SETUP, SETUP_RESPONSE, RELEASE_RESPONSE = 1, 2, 5, 6, 10
ESTABLISH, MODIFY, DELETE, REPORT = 50, 52, 54, 56  # the response to each is the next number
FIRST_REJECTION, NO_SUCH_SESSION = 64, 65

# Kinds of fact. A UPF receives on its LOCAL tunnels (F-TEID) and sends on its REMOTE ones (outer header).
CP_SEID, UP_SEID, ADDRESS, LOCAL, REMOTE = range(5)
MAX_FACTS = 256

_FACT = np.dtype([("kind", "i8"), ("rule", "i8"), ("value", "i8"), ("hi", "u8"), ("lo", "u8")])
"""An address with its SEID, TEID or prefix length, and the bit of the rule that stated it."""

_SCALARS = ["type", "seid", "sequence", "cause", "recovery", "retains", "deleted", "slice", "facts"]
_OFFSETS = ["user_id", "dnn", "instance"]
MESSAGE = np.dtype(
    [
        *((name, "i8") for name in _SCALARS + _OFFSETS),  # an offset is that of an element's value, or 0
        ("replaced", "i8", 5),  # by kind of fact, the rules whose earlier facts no longer hold
        ("directed", "i8", 5),  # the rules whose direction is given
        ("uplink", "i8", 5),  # and those among them that are uplink
    ]
)
FACTS = np.dtype((_FACT, MAX_FACTS + 2))  # with room for the two that a message only implies

_CAUSE, _SOURCE_INTERFACE, _F_TEID, _NETWORK_INSTANCE, _DESTINATION_INTERFACE = 19, 20, 21, 22, 42
_APPLY_ACTION, _PDR_ID, _F_SEID, _OUTER_HEADER, _UE_ADDRESS, _RECOVERY = 44, 56, 57, 84, 93, 96
_FAR_ID, _ENDPOINT_ID, _USER_ID, _DNN, _REPORT_FLAGS = 108, 131, 141, 159, 161
_RETENTION, _SETUP_FLAGS, _S_NSSAI = 183, 184, 257
_REMOVE_PDR, _REMOVE_FAR, _REMOVE_ENDPOINT = 15, 16, 130
_ACCESS, _CP_FUNCTION, _FORWARD = 0, 3, 2

_SKIP, _LEAF, _RULE, _NESTED = range(4)
_SHAPES = np.zeros(271, np.uint8)
_SHAPES[[_CAUSE, _SOURCE_INTERFACE, _F_TEID, _NETWORK_INSTANCE, _DESTINATION_INTERFACE]] = _LEAF
_SHAPES[[_APPLY_ACTION, _PDR_ID, _F_SEID, _OUTER_HEADER, _UE_ADDRESS, _RECOVERY, _FAR_ID]] = _LEAF
_SHAPES[[_ENDPOINT_ID, _USER_ID, _DNN, _REPORT_FLAGS, _RETENTION, _SETUP_FLAGS, _S_NSSAI]] = _LEAF
_SHAPES[[1, 8, 9, _REMOVE_PDR, 256]] = _RULE  # Create, Created, Update, Remove and Updated PDR
_SHAPES[[3, 10, _REMOVE_FAR]] = _RULE  # Create, Update and Remove FAR
_SHAPES[[127, 128, 129, _REMOVE_ENDPOINT]] = _RULE  # the same for traffic endpoints
_SHAPES[[2, 4, 11]] = _NESTED  # PDI, Forwarding Parameters and their update
_SHAPES[[255, 270]] = _NESTED  # the second tunnel of redundant transmission, in a PDI and in a FAR


@inline
def read_message(data: Array, at: int, end: int, message: Record, facts: Array) -> int:
    """Fill in a zeroed `message`. Returns where it ends, or 0 if it is malformed or cut short."""
    if at + 8 > end or byte(data, at) >> 5 != 1:
        return 0
    message.type = byte(data, at + 1)
    has_seid = byte(data, at) & 1
    body, stop = at + 8 + 8 * has_seid, at + 4 + be16(data, at + 2)
    if not body <= stop <= end or has_seid != (message.type >= ESTABLISH):
        return 0
    if has_seid:
        message.seid = be64(data, at + 4)
    message.sequence = be32(data, body - 4) >> 8
    at = body
    while at < stop:
        after = at + 4 + be16(data, at + 2) if at + 4 <= stop else stop + 1
        if after > stop or not _read_element(data, at, after, message, facts):
            return 0
        at = after
    return stop


@inline
def _read_element(data: Array, at: int, end: int, message: Record, facts: Array) -> bool:
    """One top-level element with all that it holds, which may come in any order."""
    group, first_fact = be16(data, at), message.facts
    pdr = far = endpoint = instance = 0
    interface, forwards = -1, True
    while at < end:
        if at + 4 > end:
            return False
        kind, size, value = be16(data, at), be16(data, at + 2), at + 4
        shape = _SHAPES[kind] if kind < len(_SHAPES) else _SKIP
        at = value if shape >= _RULE else value + size
        if value + size > end:
            return False
        if shape != _LEAF or not size:
            continue
        first = byte(data, value)
        # Rules are told apart by one bit each. Traffic endpoints share a word with the PDRs.
        if kind == _PDR_ID and size >= 2:
            pdr = 1 << be16(data, value) % 48
        elif kind == _ENDPOINT_ID:
            endpoint = 1 << 48 + first % 16
        elif kind == _FAR_ID and size >= 4:
            far = 1 << be32(data, value) % 64
        elif kind in (_SOURCE_INTERFACE, _DESTINATION_INTERFACE):
            interface = first & 15
        elif kind == _APPLY_ACTION:
            forwards = first & _FORWARD != 0
        elif kind == _NETWORK_INSTANCE:
            instance = value
        elif kind in (_F_SEID, _F_TEID, _OUTER_HEADER, _UE_ADDRESS):
            if not _read_addresses(data, value, at, message, facts):
                return False
        elif kind == group:
            _read_detail(data, value, size, message)
    if instance and (interface != _ACCESS or not message.instance):
        message.instance = instance
    is_far = far != 0 and pdr == 0
    rule = far if is_far else pdr or endpoint or 1
    if is_far and interface >= _CP_FUNCTION:
        message.facts = first_fact  # a tunnel to the SMF or to interception is not the subscriber's alone
    for fact in range(first_fact, message.facts):
        facts[fact].rule = rule
        message.replaced[facts[fact].kind] |= rule
    side = REMOTE if is_far else LOCAL
    if group in (_REMOVE_PDR, _REMOVE_FAR, _REMOVE_ENDPOINT) or not forwards:
        message.replaced[side] |= rule
        message.replaced[ADDRESS] |= 0 if is_far else rule
    if interface >= 0:
        message.directed[side] |= rule
        if (interface == _ACCESS) != is_far:
            message.uplink[side] |= rule if is_far else rule | endpoint
    return True


@inline
def _read_detail(data: Array, at: int, size: int, message: Record) -> None:
    kind = be16(data, at - 4)
    if kind == _CAUSE:
        message.cause = byte(data, at)
    elif kind == _RECOVERY and size >= 4:
        message.recovery = be32(data, at)
    elif kind == _S_NSSAI and size >= 4:
        message.slice = 1 << 32 | be32(data, at)
    elif kind == _USER_ID:
        message.user_id = at
    elif kind == _DNN:
        message.dnn = at
    elif kind == _REPORT_FLAGS:
        message.deleted = byte(data, at) & 1  # PSDBU: the UPF has deleted the session
    elif kind == _RETENTION or (kind == _SETUP_FLAGS and byte(data, at) & 1):
        message.retains = 1


@inline
def _read_addresses(data: Array, at: int, end: int, message: Record, facts: Array) -> bool:
    """The four elements that are flags, perhaps a number, then perhaps an IPv4 and an IPv6 address."""
    element, flags = be16(data, at - 4), byte(data, at)
    v4, v6 = flags & 1, flags >> 1 & 1
    if element == _F_TEID:  # 8.2.3; with CH set, the UPF chooses and tells in its response
        kind, start, v4, v6 = LOCAL, at + 5, v4 & ~flags >> 2, v6 & ~flags >> 2
    elif element == _OUTER_HEADER:  # 8.2.56
        kind, start = REMOTE, at + 6
    elif element == _F_SEID:  # 8.2.37
        kind, start, v4, v6 = CP_SEID + (message.type & 1), at + 9, v6, v4
    else:  # 8.2.62; CHV4 and CHV6 leave the choice to the UPF
        kind, start, v4, v6 = ADDRESS, at + 1, v6 & ~flags >> 4, v4 & ~flags >> 5
    if not v4 | v6:
        return True
    after = start + 4 * v4 + 16 * v6
    if after > end or message.facts + 2 > MAX_FACTS:
        return False
    if kind == ADDRESS:
        delegated, explicit = flags >> 3 & v6, flags >> 6 & v6
        if after + delegated + explicit > end:
            return False
        value = byte(data, after + delegated) if explicit else 64 - (byte(data, after) if delegated else 0)
        if not 0 < value <= 128:
            return False
    else:
        value = int(np.int64(be64(data, at + 1))) if element == _F_SEID else be32(data, start - 4)
    for version in range(1 - v4, 1 + v6):
        fact = facts[message.facts]
        fact.kind, fact.value = kind, 128 if kind == ADDRESS and not version else value
        fact.hi = be64(data, after - 16) if version else np.uint64(0)
        fact.lo = be64(data, after - 8) if version else IPV4_MAPPED | np.uint64(be32(data, start))
        message.facts += kind != ADDRESS or fact.hi != 0 or fact.lo > IPV4_MAPPED  # not 0.0.0.0 or ::
    return True
