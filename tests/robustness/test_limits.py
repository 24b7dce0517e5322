"""Input far past each stated limit, given to the command line under a cap on memory and CPU time.

Most of it is a pipe that never ends, or a sparse file: a reader that took it all in would hit a cap.
"""

import contextlib
import gzip
import hashlib
import io
import itertools
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from ids_plugin.detect import folder as folders
from tests import packets as build
from tests.detect.test_bundle import FORMAT_1, forge
from tests.exports import build as exported
from tests.exports.samples import ZEEK_HEADER, zeek_line
from tests.scenes import alerts_of, scan, write

CAPS = ("prlimit", f"--data={4 << 30}", "--cpu=30")
ZEROS = bytes(1 << 20)


def capped(*arguments, stdin=()):
    """Returns the exit code and what was said."""
    command = [*CAPS, sys.executable, "-m", "ids_plugin", *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        with contextlib.suppress(BrokenPipeError):
            process.stdin.writelines(stdin)
        said = process.communicate()[1].decode()
    assert "Traceback" not in said and "MemoryError" not in said
    return process.returncode, said


def endless(start, filler=ZEROS):
    return itertools.chain([start], itertools.repeat(filler, (8 << 30) // len(filler)))


def sparse(path, start=b"", size=1 << 36):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


@pytest.fixture(scope="module", autouse=True)
def compiled(tmp_path_factory):
    """The caps are not meant for the compiler."""
    folder = tmp_path_factory.mktemp("compile")
    samples = [
        build.pcapng(build.timed([build.tcp()])),
        exported.scan()[0],
        (ZEEK_HEADER + zeek_line()).encode(),
    ]
    paths = [build.write(folder / str(number), sample) for number, sample in enumerate(samples)]
    alerts_of(write(folder / "scan", scan()), *paths)


def test_captures_and_exports(tmp_path):
    pcapng, huge = build.section() + build.interface(), (1 << 32) - 4
    wide = exported.template([(1, 1)] * 16_000)
    files = {
        "frame": (build.pcap([]) + struct.pack("<8xII", huge, huge), "damaged at offset 24"),
        "packet-block": (pcapng + struct.pack("<II", 6, 1 << 21), "a block claims 2,097,152 bytes"),
        "other-block": (pcapng + struct.pack("<II", 99, huge), "a block claims 4,294,967,292 bytes"),
        "interfaces": (pcapng + build.interface() * 70_000, "more than 65,536 interfaces"),
        "message": (exported.v9(wide), "no message begins there"),
        "unknown": (b"", "is not a pcap"),
    }
    paths = [sparse(tmp_path / name, start) for name, (start, _) in files.items()]
    bomb = build.write(tmp_path / "bomb", gzip.compress(files["frame"][0]) + gzip.compress(ZEROS) * 10_000)
    code, said = capped("replay", *paths, bomb, build.write(tmp_path / "wide", exported.ipfix(wide)))
    assert code == 1
    for name, (_, refusal) in (files | {"bomb": files["frame"]}).items():
        assert any(f"/{name}: " in line and refusal in line for line in said.splitlines()), name
    assert "1 export messages were malformed" in said


def test_a_log_line_is_skipped_and_the_next_is_read():
    start = (ZEEK_HEADER + zeek_line()).encode()
    code, said = capped("replay", "-", stdin=[start, *[b"x" * (1 << 20)] * 300, b"\n", zeek_line().encode()])
    assert "skipped 1 of 3" in said and "over 1 MiB long" in said and "2 flow records" in said
    assert code == 0


@pytest.mark.parametrize(
    ("arguments", "refusal"),
    [
        ("report - --out {out}", "longer than 16 MiB"),
        ("report {empty} --summary {huge} --out {out}", "not one JSON object"),
        ("adapt --false-alerts {huge} --out {out}", "over 256 MiB"),
        ("train --schema probe --data {manifest} --out {out}", "over 64 MiB"),
        ("train --schema unsw-nb15 --data {huge} --out {out}", "line of over"),
        ("train --schema probe --data {manifest} --first-stage {huge} --out {out}", "2 GiB or more"),
        ("replay - --config {huge}", "over 4 MiB"),
        ("replay - --config {keyed}", "pseudonym key"),
    ],
)
def test_other_files(tmp_path, arguments, refusal):
    files = {
        "huge": sparse(tmp_path / "huge"),
        "manifest": sparse(tmp_path / "manifest.csv", b"file,kind\n" + b"a,benign\n" * 500_000),
        "keyed": build.write(tmp_path / "keyed.yaml", b"subscribers: {key_file: huge}"),
        "empty": build.write(tmp_path / "empty", b""),
        "out": tmp_path / "out",
    }
    start = build.pcap([]) if "replay" in arguments else b"{"
    code, said = capped(*(word.format(**files) for word in arguments.split()), stdin=endless(start))
    assert code in (1, 2) and refusal in said and said.count("\n") == 1, said
    assert not files["out"].exists()


def nested(first, wrapped):
    """Each of twelve anchors stands for nine of the one before."""
    rest = (f"&a{n} " + wrapped % ", ".join([f"*a{n - 1}"] * 9) for n in range(1, 12))
    return f"[&a0 {first}, {', '.join(rest)}]"


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (f"capture: {{<<: {nested('{filter: ip}', '{<<: [%s]}')}}}", "over 500,000 values"),
        (f"? {nested('[x]', '[%s]')}\n: 1", "key: value"),
        (f"alerts: {{allow: [&r {{ports: [{'1, ' * 3000}]}}, {'*r, ' * 3000}]}}", "over 500,000 values"),
    ],
    ids=["merges", "a key", "lists"],
)
def test_yaml_aliases(tmp_path, text, refusal):
    code, said = capped("check", "--config", build.write(tmp_path / "c.yaml", text.encode()))
    assert code == 2 and refusal in said and said.count("\n") == 1, said


def with_archive(folder, claimed_size, shape):
    """The kind tree becomes a few bytes that claim to be far more."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        with archive.open("bias.npy", "w") as entry:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(entry, header)
        archive.infolist()[0].file_size += claimed_size
    digest = hashlib.sha256(packed.getvalue()).hexdigest()
    (folder / folders._file_name("kind", digest)).write_bytes(packed.getvalue())
    forge(folder, lambda document: document["parts"].update(kind=digest))


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (lambda folder: sparse(folder / "manifest.json"), "absurd size"),
        (lambda folder: sparse(next(folder.glob("kind.*"))), "absurd size"),
        (lambda folder: with_archive(folder, 1 << 40, (1,)), "unpacks to an absurd size"),
        (lambda folder: with_archive(folder, 0, (1 << 40,)), "damaged"),
        (lambda folder: (folder / "manifest.json").write_text("[" * (1 << 23)), "damaged"),
        (lambda folder: forge(folder, lambda it: it.update(columns=["a"] * 100_000)), "too many columns"),
        (lambda folder: forge(folder, lambda it: it.update(kinds=["a"] * 100_000)), "columns or kinds"),
    ],
)
def test_bundles(tmp_path, change, refusal):
    change(Path(shutil.copytree(FORMAT_1, tmp_path / "model")))
    load = "import sys; from ids_plugin.detect.bundle import load_detector; load_detector(sys.argv[1])"
    done = subprocess.run(
        [*CAPS, sys.executable, "-c", load, tmp_path / "model"], capture_output=True, text=True
    )
    assert done.stderr.splitlines()[-1].startswith("ids_plugin.errors.IdsError")
    assert refusal in done.stderr.splitlines()[-1]
