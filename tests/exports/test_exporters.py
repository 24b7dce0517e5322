"""Files given together, of one exporter or of several."""

import itertools

import pytest

from tests.exports.build import PLAIN, data, ipfix, options, plain, read, template, v9
from tests.packets import START, write

RATE = [(149, 4), (34, 4)]


def rate(value, version=10):
    return options(RATE, version=version) + data(RATE, [1, value], number=300)


def flows(*ports):
    return data(PLAIN, *(plain(dport=port) for port in ports))


def in_every_order(tmp_path, *files):
    """The rate by port, and the warnings."""
    paths = [write(tmp_path / str(number), content) for number, content in enumerate(files)]
    results = []
    for order in itertools.permutations(paths):
        records, reading = read(*order)
        results.append((dict(records[["dst_port", "sampling"]].tolist()), sorted(reading.warnings)))
    assert all(result == results[0] for result in results)
    return results[0]


@pytest.mark.parametrize(("message", "version"), [(ipfix, 10), (v9, 9)])
@pytest.mark.parametrize("later", [-60, 0, 60])
def test_a_rate_stays_with_its_own_probe(tmp_path, message, version, later):
    sampled = message(template(PLAIN, version=version), rate(100, version), flows(1))
    whole = message(template(PLAIN, version=version), flows(2), time=START + later)
    rates, (warning,) = in_every_order(tmp_path, sampled, whole)
    assert rates == {1: 100, 2: 1}
    assert f"{tmp_path}/1 seems to be from another exporter than {tmp_path}/0" in warning


@pytest.mark.parametrize("numbers", [(0, 2, 4), (2, 4, 5)], ids=["as the RFC counts", "as softflowd does"])
def test_rotated_files_keep_the_rate_that_only_the_first_states(tmp_path, numbers):
    contents = [rate(100) + flows(1), flows(2, 3), flows(4)]
    files = [
        ipfix(template(PLAIN), content, time=START + at, sequence=number)
        for at, (content, number) in enumerate(zip(contents, numbers, strict=True))
    ]
    assert in_every_order(tmp_path, *files) == (dict.fromkeys([1, 2, 3, 4], 100), [])


def test_a_rotated_file_may_begin_with_a_new_domain(tmp_path):
    first = ipfix(template(PLAIN), rate(100), flows(1))
    second = ipfix(template(PLAIN), flows(2), time=START + 1, domain=2) + ipfix(flows(3), sequence=2)
    assert in_every_order(tmp_path, first, second) == ({1: 100, 2: 1, 3: 100}, [])


def test_the_rotations_of_two_probes_stay_apart(tmp_path):
    files = [
        ipfix(template(PLAIN), rate(100), flows(1)),
        ipfix(template(PLAIN), rate(10), flows(2), time=START + 1, sequence=500),
        ipfix(flows(3), time=START + 60, sequence=2),
        ipfix(flows(4), time=START + 61, sequence=502),
    ]
    assert in_every_order(tmp_path, *files) == ({1: 100, 2: 10, 3: 100, 4: 10}, [])


def test_single_datagrams_of_one_exporter_need_no_unbroken_numbers(tmp_path):
    parts = [template(PLAIN, version=9), rate(100, 9), flows(1)]
    files = [v9(part, sequence=40 * at) for at, part in enumerate(parts)]
    assert in_every_order(tmp_path, *files) == ({1: 100}, [])


def test_joining_two_files_makes_them_one_exporter(tmp_path):
    joined = ipfix(template(PLAIN), rate(100), flows(1)) + ipfix(template(PLAIN), flows(2), sequence=900)
    assert in_every_order(tmp_path, joined) == ({1: 100, 2: 100}, [])


@pytest.mark.parametrize("spare", [0, 20], ids=["many files", "many templates"])
def test_files_that_each_number_from_zero_lose_nothing_and_warn_once(tmp_path, monkeypatch, spare):
    monkeypatch.setattr("ids_plugin.exports.protocols.streams.MAX_FIELDS_IN_ALL", 1 << 14)
    templates = b"".join(template(PLAIN, number=256 + number) for number in range(spare + 1))
    files = [ipfix(templates, b"" if at else rate(100), flows(at), time=START + at) for at in range(700)]
    records, reading = read(*(write(tmp_path / str(at), content) for at, content in enumerate(files)))
    assert sorted(records["dst_port"]) == list(range(700))
    (warning,) = reading.warnings
    assert f"than {tmp_path}/0, so it was not given that one's sampling rate, nor were 698 more" in warning


@pytest.mark.parametrize(("message", "version"), [(ipfix, 10), (v9, 9)])
@pytest.mark.parametrize(("repeated", "ports"), [(PLAIN, [1, 2, 3]), ([*PLAIN, (5, 1)], [1])])
def test_after_a_lost_message_the_other_templates_still_serve_the_same_kind_of_exporter(
    tmp_path, message, version, repeated, ports
):
    first = message(template(PLAIN, 256, version), template(PLAIN, 257, version), flows(1))
    second = message(template(repeated, 257, version), flows(2), time=START + 1, sequence=40)
    third = message(flows(3), time=START + 2, sequence=41)
    assert sorted(in_every_order(tmp_path, first, second, third)[0]) == ports
