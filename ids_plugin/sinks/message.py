"""What every sink is given."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

# With the longest syslog header, this still fits rsyslog's default limit of 8,096 bytes.
MAX_TEXT_BYTES = 7000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_TIME = (datetime(2099, 1, 1, tzinfo=UTC) - _EPOCH) // timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class Message:
    """One formatted event."""

    text: bytes
    """One line of UTF-8 without its line end, at most MAX_TEXT_BYTES long."""
    time: int
    """Microseconds since the epoch."""
    severity: int
    """As in EVE: 1 is the worst, 3 the mildest."""
    expendable: bool
    """True for an incident's updates, which a full spool drops before anything else."""


class Entry(NamedTuple):
    """A message with its sink's running number, which a repeat keeps."""

    number: int
    message: Message


def moment_of(message: Message) -> datetime:
    """The time may come from a capture file, which can say anything. rsyslog parses no date after 2099."""
    return _EPOCH + timedelta(microseconds=min(max(message.time, 0), _LAST_TIME))
