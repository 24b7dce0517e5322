import bz2
import gzip
import lzma
import os
import random
import struct
import sys
import threading
from types import SimpleNamespace

import lz4.frame
import pytest

from ids_plugin.capture.files import read_frames
from ids_plugin.capture.frames import RAW
from ids_plugin.capture.stream import zstd
from ids_plugin.flow.record import SECOND
from tests import packets as build
from tests.packets import START, frame_bytes, meter, pcap, pcapng, tcp, timed, udp, write

PACKETS = [tcp(), udp(), tcp(build.SERVER, build.UE, 80, 40000, "SA"), udp(build.UE6, build.SERVER6)]
FRAMES = [frame_bytes(packet) for packet in PACKETS]
CAPTURE = timed(FRAMES * 5)
COMPRESSORS = {"gzip": gzip, "bz2": bz2, "xz": lzma, "zstd": zstd, "lz4": lz4.frame}
compressed = pytest.mark.parametrize("compress", [m.compress for m in COMPRESSORS.values()], ids=COMPRESSORS)


@pytest.fixture
def read(tmp_path):
    return lambda content: meter(write(tmp_path / "capture", content))


@pytest.fixture
def plain(read):
    result = read(pcap(CAPTURE))
    assert [(flow.src_packets, flow.dst_packets) for flow in result.flows] == [(5, 5), (5, 0), (5, 0)]
    assert (result.errors, result.warnings) == ([], [])
    return result


def option(code, value):
    return struct.pack("<HH", code, len(value)) + value + bytes(-len(value) % 4)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("magic", [0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34])
def test_every_form_of_pcap(read, plain, order, magic):
    assert read(pcap(CAPTURE, order=order, magic=magic)) == plain


def test_a_frame_check_sequence_is_not_counted(read, plain):
    assert read(pcap([(time, frame + b"FCS!") for time, frame in CAPTURE], link=0x24000001)) == plain


def test_pcapng_sections_have_their_own_byte_order_and_interfaces(read, plain):
    raw = [(time, frame[14:]) for time, frame in CAPTURE[7:]]
    assert read(pcapng(CAPTURE[:7]) + pcapng(raw, link=RAW, order=">")) == plain


def test_pcapng_with_two_link_types_and_other_blocks(read, plain):
    content = build.section() + build.interface() + build.interface(RAW)
    for number, (time, frame) in enumerate(CAPTURE):
        content += build.packet_block(round(time * SECOND), frame[14 * (number % 2) :], number % 2)
        content += build.block([4, 5, 10, 0xBAD][number % 4], bytes(number))
    assert read(content) == plain


@pytest.mark.parametrize(
    ("options", "ticks"),
    [
        (option(9, b"\x09"), START * 10**9 + 500_000_999),
        (option(2, b"eth0x") + option(9, b"\x03"), START * 1000 + 500),
        (option(9, b"\x8a"), START * 1024 + 512),
        (option(14, struct.pack("<q", START)) + option(0, b""), 500_000),
        (option(14, struct.pack("<q", -10)), (START + 10) * SECOND + 500_000),
    ],
)
def test_pcapng_time_resolutions_and_offsets(read, options, ticks):
    content = build.section() + build.interface(options=options) + build.packet_block(ticks, FRAMES[0])
    assert [flow.start for flow in read(content).flows] == [START * SECOND + 500_000]


def test_simple_and_obsolete_packet_blocks(read):
    size = len(FRAMES[0])
    simple = build.block(3, struct.pack("<I", size) + FRAMES[0])
    obsolete = build.block(
        2, struct.pack("<HH4I", 0, 7, *divmod(START * SECOND, 1 << 32), size, size) + FRAMES[0]
    )
    (flow,) = read(build.section() + build.interface() + simple + obsolete + simple).flows
    assert (flow.packets, flow.start, flow.last) == (3, START * SECOND, START * SECOND)


@pytest.mark.parametrize("form", [pcap, pcapng])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_file_of_many_batches_and_buffers(read, form, compress):
    (flow,) = read(compress(form(timed([frame_bytes(udp(payload=bytes(201)))] * 20_000)))).flows
    assert (flow.packets, flow.bytes) == (20_000, 20_000 * 229)


@compressed
def test_compressed_in_one_member_or_several(read, plain, compress):
    content = pcap(CAPTURE)
    assert read(compress(content)) == plain
    assert read(b"".join(map(compress, [content[:3], content[3:500], b"", content[500:]]))) == plain


def test_zstd_that_begins_with_a_skippable_frame(read, plain):
    assert read(struct.pack("<III", 0x184D2A50, 4, 0) + zstd.compress(pcap(CAPTURE))) == plain


@compressed
def test_a_cut_compressed_file_never_passes_silently(tmp_path, compress):
    first, second = compress(pcap(CAPTURE[:10])), compress(pcap(CAPTURE[10:])[24:])
    for length in {*range(1, len(first + second), 17), len(first) + 1, len(first + second) - 1} - {
        len(first)
    }:
        result = meter(write(tmp_path / "cut", (first + second)[:length]))
        assert len(result.errors + result.warnings) == 1, length
        assert result.received >= 10 * (length > len(first))


@compressed
def test_a_damaged_member_is_an_error(read, compress):
    noise = timed([frame_bytes(udp(payload=random.Random(1).randbytes(60_000)))])
    result = read(compress(pcap(CAPTURE)) + b"?" + compress(pcap(noise)[24:])[1:])
    assert result.received == len(CAPTURE)
    assert "damaged at offset" in result.errors[0]


@pytest.mark.parametrize("compress", [bytes, *(module.compress for module in COMPRESSORS.values())])
def test_standard_input_that_trickles(monkeypatch, plain, compress):
    content = compress(pcapng(CAPTURE[:9])) + compress(pcapng(CAPTURE[9:]))
    source, sink = os.pipe()

    def trickle():
        with os.fdopen(sink, "wb", buffering=0) as pipe:
            for at in range(len(content)):
                pipe.write(content[at : at + 1])

    threading.Thread(target=trickle, daemon=True).start()
    with os.fdopen(source, "rb", buffering=2) as pipe:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
        assert meter("-") == plain


def test_a_pipe_is_read_before_it_closes():
    source, sink = os.pipe()
    os.write(sink, pcap(CAPTURE))
    batches = read_frames([f"/dev/fd/{source}"])
    assert len(next(batches).index) == len(CAPTURE)
    os.close(sink)
    assert list(batches) == []
    os.close(source)


def test_a_named_pipe_beside_a_file_with_a_non_ascii_name(tmp_path, plain):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[pcap(CAPTURE[::2])], daemon=True).start()
    assert meter(pipe, write(tmp_path / "näyte 捕获.pcap", CAPTURE[1::2])) == plain


@pytest.mark.parametrize("form", [pcap, pcapng])
def test_a_header_alone_and_arp_alone_are_no_errors(read, form):
    for capture, ignored in ([], {}), (timed([bytes(12) + b"\x08\x06" + bytes(28)]), {"not_ip": 1}):
        result = read(form(capture))
        assert (result.flows, result.ignored, result.errors, result.warnings) == ([], ignored, [], [])


@pytest.mark.parametrize("form", [pcap, pcapng])
@pytest.mark.parametrize("kept", [1, 11, 16, 30, 53])
def test_a_cut_record_is_named_by_file_and_offset(read, form, kept):
    offset = len(form(CAPTURE[:8]))
    result = read(form(CAPTURE)[: offset + kept])
    assert (result.received, result.errors) == (8, [])
    assert f"capture: cut short in the record at offset {offset}," in result.warnings[0]


@pytest.mark.parametrize(
    ("form", "field", "value"),
    [
        *[(pcap, 8, value) for value in (1 << 20, 0xFFFFFFFF)],
        *[(pcapng, 4, value) for value in (0, 8, 16, 92, 1 << 24, 0xFFFFFFFC)],
        (pcapng, 8, 1),
        (pcapng, 20, 1000),
    ],
)
def test_an_absurd_record_is_an_error_after_what_came_before(read, form, field, value):
    offset, content = len(form(CAPTURE[:8])), bytearray(form(CAPTURE))
    struct.pack_into("<I", content, offset + field, value)
    result = read(bytes(content))
    assert sum(flow.packets for flow in result.flows) == 8
    assert f"capture: damaged at offset {offset} " in result.errors[0]


@pytest.mark.parametrize(("version", "copies"), [((1, 2), 2), ((2, 0), 1)])
def test_a_section_of_another_major_version_is_not_guessed_at(read, version, copies):
    second = bytearray(pcapng(CAPTURE))
    struct.pack_into("<HH", second, 12, *version)
    result = read(pcapng(CAPTURE) + second)
    assert result.received == copies * len(CAPTURE)
    assert ["pcapng version 2" in error for error in result.errors] == [True] * (2 - copies)


def test_nothing_after_the_end_of_options_is_an_option(read, plain):
    described = build.section() + build.interface(options=bytes(4) + struct.pack("<HHB3x", 9, 1, 3))
    assert read(described + pcapng(CAPTURE)[len(pcapng([])) :]).flows == plain.flows


def test_bad_files_do_not_stop_the_others(tmp_path, plain):
    causes = {
        write(tmp_path / "empty", b""): "is empty",
        write(tmp_path / "text", b"src,dst\n"): "not a pcap",
        write(tmp_path / "stub", pcap([])[:10]): "cut short",
        write(tmp_path / "wifi", pcap(timed([bytes(40)]), link=105)): "link type IEEE802_11 (105)",
        tmp_path / "absent": "No such file",
        tmp_path: "Is a directory",
    }
    result = meter(*causes, write(tmp_path / "good", CAPTURE))
    assert result.flows == plain.flows
    messages = dict(error.split(": ", 1) for error in result.errors)
    assert all(cause in messages[str(path)] for path, cause in causes.items())


def test_one_unreadable_interface_among_others_is_a_warning(read):
    result = read(pcapng(CAPTURE) + pcapng(timed([bytes(40)]), link=105))
    assert (result.errors, result.ignored) == ([], {"link_type": 1})
    assert "in 1 of 21 packets" in result.warnings[0]
