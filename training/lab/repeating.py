"""Work that goes on beside a test or a benchmark."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def background(step: Callable[[], object], seconds: float = 120) -> Iterator[None]:
    """Calls `step` again and again during the block, and never for longer than `seconds`."""
    done, deadline = threading.Event(), time.monotonic() + seconds

    def repeat() -> None:
        while not done.is_set() and time.monotonic() < deadline:
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
