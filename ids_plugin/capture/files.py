"""Capture files and standard input, read as one stream of frames."""

import contextlib
import itertools
import sys
import weakref
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ids_plugin.capture import pcap, pcapng, timeline
from ids_plugin.capture.frames import READABLE_LINKS, Frames, link_name
from ids_plugin.capture.stream import CutShort, Damaged, Window
from ids_plugin.compiled import Array, kernel

STDIN = "-"
_READABLE = np.isin(np.arange(1 << 16), READABLE_LINKS)


@dataclass
class Reading:
    """How far the reading of some files has come, and what went wrong with them."""

    bytes_read: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Traffic was left unread. Whatever could be read has been."""
    exports: Counter[str] = field(default_factory=Counter)
    """What became of export messages and lines of logs."""
    pipes: dict[str, Window] = field(default_factory=dict)


def read_frames(paths: Iterable[str | Path], reading: Reading | None = None) -> Iterator[Frames]:
    """The frames of all the files in time order, whichever order the files are given in."""
    reading = reading or Reading()
    captures = [
        (str(path), timeline.redate_strays(_read_file(str(path), reading), reading.counters))
        for path in sorted(paths, key=str)
    ]
    if len(captures) == 1:
        return captures[0][1]
    return timeline.merge(_with_first_time(path, batches) for path, batches in captures)


def _with_first_time(path: str, batches: Iterator[Frames]) -> tuple[int, Iterator[Frames]]:
    if path != STDIN and Path(path).is_file():
        # Look through a second handle, so that an archive of rotated files is not open all at once.
        with contextlib.closing(_read_file(path, Reading())) as preview:
            first = next(timeline.redate_strays(preview, Counter()), None)
    elif first := next(batches, None):
        batches = itertools.chain([first], batches)
    return int(first.times[0]) if first else 0, batches


def name_of(path: str) -> str:
    return "standard input" if path == STDIN else path


def is_capture(magic: bytes) -> bool:
    return magic == pcapng.MAGIC or magic in pcap.MAGICS


@contextlib.contextmanager
def opened(path: str, reading: Reading) -> Iterator[Window | None]:
    """None if it cannot be opened, which is noted. A pipe is kept open, since it cannot be read twice."""
    with contextlib.ExitStack() as stack:
        window = reading.pipes.get(path)
        try:
            if not window and path != STDIN and Path(path).is_file():
                window = Window(stack.enter_context(Path(path).open("rb")))
            elif not window:
                file: Any = sys.stdin.buffer if path == STDIN else Path(path).open("rb")  # noqa: SIM115
                window = reading.pipes[path] = Window(file)
                if path != STDIN:
                    weakref.finalize(window, file.close)
        except OSError as error:
            reading.errors.append(f"{name_of(path)}: {error.strerror}; give a readable capture or log")
        yield window


def _read_file(path: str, reading: Reading) -> Generator[Frames, None, None]:
    with opened(path, reading) as window:
        if window:
            yield from _read_stream(name_of(path), window, reading)


def _read_stream(name: str, window: Window, reading: Reading) -> Iterator[Frames]:
    unreadable: Counter[int] = Counter()
    frame_count = reported_bytes = 0
    try:
        if not window.require(1):
            reading.errors.append(f"{name}: is empty, without even a capture header; capture it again")
            return
        magic = window.peek(4)
        if not is_capture(magic):
            reading.errors.append(
                f"{name}: is not a pcap or pcapng capture, an IPFIX file or a flow log with its header; "
                "convert a capture with editcap"
            )
            return
        for frames in pcapng.read(window) if magic == pcapng.MAGIC else pcap.read(window):
            links = frames.index["link"]
            if not _all_readable(frames.index, _READABLE):
                unreadable.update(links[~_READABLE[links]].tolist())
            frame_count += len(links)
            reading.bytes_read += window.file.bytes_read - reported_bytes
            reported_bytes = window.file.bytes_read
            yield frames
    except CutShort:
        (reading.warnings if window.offset else reading.errors).append(
            f"{name}: cut short in the record at offset {window.offset}, after {frame_count:,} packets; "
            "copy it again if it should be whole"
        )
    except Damaged as damage:
        reading.errors.append(
            f"{name}: damaged at offset {window.offset} ({damage}); only the {frame_count:,} packets "
            "before it were read, so copy it again or repair it with pcapfix"
        )
    for link, count in unreadable.items():
        (reading.errors if unreadable.total() == frame_count else reading.warnings).append(
            f"{name}: cannot read link type {link_name(link)}, in {count:,} of {frame_count:,} packets; "
            "capture as Ethernet, raw IP or Linux cooked"
        )


@kernel
def _all_readable(index: Array, readable: Array) -> bool:
    every = True
    for frame in index:
        every &= readable[frame.link]
    return every
