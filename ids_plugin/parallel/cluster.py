"""The connection to a Ray cluster, and its failures as errors that a user can act on."""

import contextlib
import copy
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO, TypeVar, cast

from ids_plugin.errors import IdsError, UsageError
from ids_plugin.settings import host_and_port

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray as ray
except ImportError:
    raise IdsError("--ray needs Ray; run: pip install 'ids-plugin[ray]'") from None

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10


class _OwnStdout:
    """Ray prints its notices to stdout, from a thread. They must not get in among the alerts."""

    def __init__(self) -> None:
        self._stdout, self._owner = sys.stdout, threading.current_thread()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout, name)

    def write(self, text: str) -> int:
        return (self._stdout if threading.current_thread() is self._owner else sys.stderr).write(text)


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    """To the HOST:PORT of a cluster's head, or with `auto` to the cluster that this machine is a node of."""
    if address != "auto":
        _knock(address)
    with contextlib.redirect_stdout(cast(TextIO, _OwnStdout())), _joined(address):
        yield


@contextlib.contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray has no class of its own for a wrong version, token or node.
        raise IdsError(
            f"cannot join the Ray cluster at {address}: {_gist(error)}; "
            "run this on one of its nodes, with the same Python, Ray and token"
        ) from None
    try:
        yield
    except ray.exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, IdsError):
            raise cause from None
        raise IdsError(
            f"the Ray cluster failed: {_gist(cause)}; see `ray status`, and install the same ids-plugin on "
            "every node"
        ) from None
    finally:
        with contextlib.redirect_stdout(sys.stderr):  # It prints the notices that it has held back.
            ray.shutdown()


def spread(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, with a task for each item. The function and its arrays go to each node once."""
    shared, task = ray.put(function), as_task(_call)
    for result in [task.remote(shared, item) for item in items]:
        yield copy.deepcopy(ray.get(result))  # What lies in Ray's store is read-only.


def as_task(function: Callable[..., Any], **options: Any) -> Any:
    return ray.remote(function).options(**options)


def cores() -> list[int]:
    """Each living node's."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return [int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]]


def _call(function: Callable[[Item], Result], item: Item) -> Result:
    return function(item)


def _knock(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    try:
        socket.create_connection(host_and_port(address), _CONNECT_SECONDS).close()
    except ValueError:
        raise UsageError(
            f"--ray {address} is not HOST:PORT; give what `ray start` printed, or auto"
        ) from None
    except OSError as error:
        raise IdsError(
            f"no Ray cluster answers at {address} ({error.strerror or error}); see `ray status` on its head"
        ) from None


def _gist(error: BaseException) -> str:
    return f"{' '.join(str(error).split()) or type(error).__name__:.200}".rstrip(".")
