"""Input files, sorted by their content into captures, export messages and logs, and read."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ids_plugin.capture.files import Reading, is_capture, name_of, opened, read_frames
from ids_plugin.capture.stream import CutShort, Damaged
from ids_plugin.compiled import Array
from ids_plugin.exports.logs.reader import HEAD, LogReader, recognise
from ids_plugin.exports.protocols import messages
from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.exports.protocols.exporters import LOOK_AHEAD, Exporters, header_of
from ids_plugin.settings import Settings

_NFDUMP = (b"\x0c\xa5", b"\xa5\x0c")


class Inputs(NamedTuple):
    captures: list[str]
    """Those to meter, and those that nothing can read, which the capture reader reports."""
    export_captures: list[str]
    message_files: list[str]
    logs: list[str]

    @property
    def has_records(self) -> bool:
        return bool(self.export_captures or self.message_files or self.logs)


def sort_inputs(paths: Iterable[str | Path], settings: Settings, reading: Reading) -> Inputs:
    inputs, headers = Inputs([], [], [], []), {}
    for path in map(str, paths):
        with opened(path, reading) as window:
            if window is None:
                continue
            if is_capture(window.head(4)):
                (inputs.export_captures if settings.exports.in_captures else inputs.captures).append(path)
            elif (head := window.head(HEAD)).startswith(_NFDUMP):
                reading.errors.append(
                    f"{name_of(path)}: is nfdump's own format; give it `nfdump -r FILE -o json`"
                )
            elif messages.is_export(head):
                inputs.message_files.append(path)
                headers[path] = header_of(head)
            else:
                (inputs.logs if recognise(head) else inputs.captures).append(path)
    inputs.message_files.sort(key=lambda path: (headers[path].exported, headers[path].sequence))
    return inputs


def read_records(inputs: Inputs, settings: Settings, reading: Reading) -> Iterator[Array]:
    if inputs.message_files or inputs.export_captures:
        collector = Collector(settings, reading.exports, live=False)
        exporters = Exporters(collector.streams)
        sources = [_attributed(path, exporters, reading) for path in inputs.message_files]
        if inputs.export_captures:
            sources.append(messages.in_capture(read_frames(inputs.export_captures, reading), reading.exports))
        for message in itertools.chain(*sources):
            collector.add(*message)
            if collector.full:
                yield collector.take()
        yield collector.take()
        collector.streams.finish()
        reading.warnings += exporters.doubts()
        _note_losses(reading)
    yield from _merged(inputs.logs, settings, reading)


def _attributed(path: str, exporters: Exporters, reading: Reading) -> Iterator[messages.Message]:
    found = _messages_in(path, reading)
    if first := list(itertools.islice(found, LOOK_AHEAD)):
        origin = exporters.origin_of(name_of(path), first)
        yield from (messages.Message(content, origin) for content in itertools.chain(first, found))


def _messages_in(path: str, reading: Reading) -> Iterator[bytes]:
    with opened(path, reading) as window:
        if window is None:
            return
        try:
            yield from messages.in_file(window)
        except Damaged as damage:
            _note_damage(path, window.offset, damage, reading)
        reading.bytes_read += window.file.bytes_read


def _merged(paths: list[str], settings: Settings, reading: Reading) -> Iterator[Array]:
    """The log that is furthest behind is read next. Rotated logs are thus not all open at once."""
    queue = [
        (_begins(path, settings) if len(paths) > 1 else 0, number, read_log(path, settings, reading))
        for number, path in enumerate(sorted(paths))
    ]
    heapq.heapify(queue)
    while queue:
        _, number, batches = heapq.heappop(queue)
        if (records := next(batches, None)) is not None:
            heapq.heappush(queue, (int(records["last"][-1]), number, batches))
            yield records


def _begins(path: str, settings: Settings) -> int:
    first = next(read_log(path, settings, Reading()), None) if Path(path).is_file() else None
    return 0 if first is None else int(first["last"][0])


def read_log(path: str, settings: Settings, reading: Reading) -> Iterator[Array]:
    with opened(path, reading) as window:
        if window is None:
            return
        reader, before = LogReader(reading.exports, settings.exports.sampling), 0
        try:
            while window.require(1):
                text, window.at = window.data[window.at :].tobytes(), len(window.data)
                reading.bytes_read += window.file.bytes_read - before
                before = window.file.bytes_read
                yield from reader.add(text)
        except Damaged as damage:
            _note_damage(path, window.offset, damage, reading)
        yield from reader.finish()
    if not reader.good and not reader.bad:
        reading.warnings.append(f"{name_of(path)}: holds no flow records; have its program log flows")
    if problem := reader.problem():
        (reading.errors if reader.bad > reader.good else reading.warnings).append(
            f"{name_of(path)}: {problem}"
        )


def _note_damage(path: str, offset: int, damage: Damaged, reading: Reading) -> None:
    if isinstance(damage, CutShort):
        reading.warnings.append(
            f"{name_of(path)}: cut short at offset {offset}; copy it again if it should be whole"
        )
    else:
        reading.errors.append(
            f"{name_of(path)}: damaged at offset {offset} ({damage}); only what precedes it "
            "was read, so copy it again"
        )


def _note_losses(reading: Reading) -> None:
    counts = reading.exports
    if not counts["messages"]:
        reading.errors.append("the capture holds no NetFlow, IPFIX or sFlow; leave out --exports to meter it")
    for reason, text in (
        ("no_template", "sets of records had no template; give the file with the templates as well"),
        ("malformed", "export messages were malformed or cut short; capture them with a full snap length"),
        ("no_addresses", "records had no addresses; have the exporter include them"),
    ):
        if counts[reason]:
            reading.warnings.append(f"{counts[reason]:,} {text}")
