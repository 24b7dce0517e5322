"""What every sink is given."""

from dataclasses import dataclass

# With the longest syslog header, this still fits rsyslog's default limit of 8,096 bytes.
MAX_TEXT_BYTES = 7000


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
