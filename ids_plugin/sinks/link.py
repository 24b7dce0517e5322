"""What a new kind of sink has to write. The spool, retries, counters and troubles come with it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ids_plugin.sinks.message import Entry


class Link(ABC):
    """The way to one receiver.

    The constructor checks the settings and contacts nobody. The methods run on the sink's own thread and
    may block. When one raises, the link is closed and later opened again, and the batch is repeated.
    """

    batch_size = 256
    resend_seconds = 0.0
    """How long the link must stay sound after a write before those messages count as delivered."""
    patience_seconds = 30.0
    """How long an outage may last before a producer that waits gives up."""
    refusal = ""
    """Why a message was last refused for good, and the remedy."""

    def open(self) -> None:
        """Connects."""
        return

    @abstractmethod
    def write(self, entries: Sequence[Entry]) -> int:
        """Delivers a batch. Returns how many of its messages the receiver refused for good."""

    def check(self) -> None:
        """Raises if the receiver has gone. Called after each write, and a few times a second when idle."""
        return

    def finish(self) -> bool:
        """Ends in good order. False keeps the resend window for the next start."""
        return True

    def close(self) -> None:
        """Lets go at once, whether or not `open` succeeded."""
        return
