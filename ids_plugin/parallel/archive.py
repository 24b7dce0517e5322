"""An archive's files read by Ray tasks, and put together into the very batches that one process would read.

A task streams its file in pieces. If its worker dies, Ray runs it again and skips what was delivered.
"""

import dataclasses
import heapq
import socket
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ids_plugin.capture.files import Reading, read_frames
from ids_plugin.capture.frames import Frames
from ids_plugin.capture.timeline import merge
from ids_plugin.compiled import Array
from ids_plugin.decode.decoder import Decoder
from ids_plugin.errors import IdsError
from ids_plugin.exports.files import Inputs, read_records
from ids_plugin.parallel.cluster import as_task, cores, ray
from ids_plugin.parallel.headers import cut_to_headers
from ids_plugin.parallel.pool import whole
from ids_plugin.parallel.shards import NO_PACKETS
from ids_plugin.settings import Settings

_PIECE = 1 << 23  # bytes
_MESSAGE_PIECES_AHEAD = 32


class Errand(NamedTuple):
    """Files of one kind that one task reads, and the size at which the driver saw each."""

    inputs: Inputs
    sizes: dict[str, int]
    settings: Settings
    headers_only: bool


class Archive:
    """`headers_only` says that the meter reads no payload."""

    def __init__(self, inputs: Inputs, sizes: dict[str, int], settings: Settings, headers_only: bool) -> None:
        def errand(**paths: list[str]) -> Errand:
            own = {path: sizes[path] for each in paths.values() for path in each}
            return Errand(Inputs([], [], [], [])._replace(**paths), own, settings, headers_only)

        self._captures = [errand(captures=[path]) for path in sorted(inputs.captures)]
        self._logs = [errand(logs=[path]) for path in sorted(inputs.logs)]
        # Templates and sampling rates carry over from file to file, so one task reads all the messages.
        self._messages = errand(export_captures=inputs.export_captures, message_files=inputs.message_files)

    def frames(self, reading: Reading) -> Iterator[Frames]:
        captures = [
            (begins, (Frames(each.data.copy(), _writable(each.index)) for each in batches))
            for begins, batches in _opened(self._captures, reading)
        ]
        yield from captures[0][1] if len(captures) == 1 else merge(captures)

    def records(self, reading: Reading) -> Iterator[Array]:
        if self._messages.sizes:
            task = as_task(_read, _generator_backpressure_num_objects=_MESSAGE_PIECES_AHEAD)
            yield from map(_writable, _received(task.remote(self._messages), reading))
        queue = [(begins, number, log) for number, (begins, log) in enumerate(_opened(self._logs, reading))]
        heapq.heapify(queue)
        while queue:
            _, number, log = heapq.heappop(queue)
            if (records := next(log, None)) is not None:
                heapq.heappush(queue, (int(records["last"][-1]), number, log))
                yield _writable(records)


def _opened(errands: list[Errand], reading: Reading) -> list[tuple[int, Iterator[Any]]]:
    """Each file's first time and its batches. Tasks run a file for each core ahead of what is being used."""
    first_time, read, ahead = as_task(_first_time), as_task(_read), sum(cores())
    times = ray.get([first_time.remote(errand) for errand in errands])
    waiting = deque(sorted(range(len(errands)), key=times.__getitem__))
    started: dict[int, Any] = {}

    def batches(number: int) -> Iterator[Any]:
        while waiting and (number not in started or len(started) <= ahead):
            following = waiting.popleft()
            started[following] = read.remote(errands[following])
        yield from _received(started.pop(number), reading)

    return [(time, batches(number)) for number, time in enumerate(times)]


def _received(pieces: Iterable[Any], reading: Reading) -> Iterator[Any]:
    for batches, progress in map(ray.get, pieces):
        yield from batches
        reading.bytes_read += progress.bytes_read
        reading.counters.update(progress.counters)
        reading.exports.update(progress.exports)
        reading.warnings += progress.warnings
        reading.errors += progress.errors


def _writable(records: Array) -> Array:
    """What lies in Ray's store is read-only."""
    return whole(records).copy().view(records.dtype)


def _first_time(errand: Errand) -> int:
    _require_files(errand.sizes)
    for frames in read_frames(errand.inputs.captures):
        return int(frames.times[0])
    for records in read_records(errand.inputs, errand.settings, Reading()):
        return int(records["last"][0])
    return 0


def _read(errand: Errand) -> Iterator[tuple[list[Any], Reading]]:
    """Batches, with the bytes read since the last piece. The last piece has all that went wrong."""
    _require_files(errand.sizes)
    reading, piece, size, reported = Reading(), [], 0, 0
    for batch in _batches(errand, reading):
        piece.append(batch)
        size += batch.data.nbytes + batch.index.nbytes if isinstance(batch, Frames) else batch.nbytes
        if size >= _PIECE:
            yield piece, Reading(reading.bytes_read - reported)
            piece, size, reported = [], 0, reading.bytes_read
    yield piece, dataclasses.replace(reading, bytes_read=reading.bytes_read - reported)


def _batches(errand: Errand, reading: Reading) -> Iterator[Frames | Array]:
    decoder = Decoder(tunnels=errand.settings.tunnels)
    for frames in read_frames(errand.inputs.captures, reading):
        yield cut_to_headers(frames, decoder.decode(frames) if errand.headers_only else NO_PACKETS)
    yield from read_records(errand.inputs, errand.settings, reading)


def _require_files(sizes: dict[str, int]) -> None:
    for path, size in sizes.items():
        if not Path(path).is_file() or Path(path).stat().st_size != size:
            raise IdsError(
                f"{path} is missing or has another size on the Ray node {socket.gethostname()}; mount the "
                "archive at the same path on every node, and leave out files that are still being written"
            )
