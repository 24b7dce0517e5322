"""The state folder, which only one daemon at a time may write to."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from ids_plugin.errors import IdsError
from ids_plugin.settings import Settings
from ids_plugin.sinks.settings import SpooledSettings


def keeps_state(settings: Settings) -> bool:
    """A daemon that only prints, and follows no PFCP, leaves the folder alone."""
    spools = any(isinstance(sink, SpooledSettings) for sink in settings.sinks)
    return spools or bool(settings.subscribers.n4_peers)


@contextlib.contextmanager
def locked_state(settings: Settings) -> Iterator[None]:
    folder = settings.state_dir
    with contextlib.ExitStack() as held:
        try:
            if keeps_state(settings):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise IdsError(f"another ids-plugin is using {folder}; give each its own state_dir") from None
        except OSError as error:
            raise IdsError(
                f"cannot use {folder}: {error.strerror}; set state_dir to another folder"
            ) from None
        yield
