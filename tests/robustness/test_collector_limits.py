"""A collector, given more than it will hold. The limits are the real ones."""

import contextlib
import resource
import socket
import time

from ids_plugin.exports.protocols import streams
from ids_plugin.exports.protocols.listener import MAX_CONNECTIONS, MAX_QUEUED_BYTES, Listener
from ids_plugin.exports.protocols.templates import MAX_FIELDS
from ids_plugin.exports.settings import ExportSettings, endpoint
from tests.exports.build import PLAIN, Harness, a_set, ipfix, template
from tests.sinks.rsyslog import eventually


@contextlib.contextmanager
def listening(scheme):
    with contextlib.closing(Listener(ExportSettings(listen=(f"{scheme}://:0",)), lambda: 0)) as listener:
        yield listener, tuple(endpoint(listener.addresses[0])[1:])


def test_connections_past_the_limit_are_refused():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))  # Both ends are in this process.
    with listening("tcp") as (listener, address), contextlib.ExitStack() as held:
        for _ in range(MAX_CONNECTIONS + 5):
            held.enter_context(socket.create_connection(address, 30))
            time.sleep(0.001)  # A full backlog would cost a second.
        eventually(lambda: listener.counts["refused"] == 5)


def test_a_full_queue_drops_and_counts():
    datagram, fit = bytes(60_000), MAX_QUEUED_BYTES // 60_000
    with listening("udp") as (listener, address), socket.socket(type=socket.SOCK_DGRAM) as sender:
        deadline = time.monotonic() + 60
        for sent in range(1, fit + 51):
            sender.sendto(datagram, address)
            # One at a time, or the kernel's buffer would be the one to overflow.
            while len(listener.queue) + listener.counts["dropped"] < sent:
                assert time.monotonic() < deadline
                time.sleep(0)
        assert 0.99 * fit < len(listener.queue) <= fit + 1


def test_streams_past_the_limit_push_out_the_oldest():
    collect = Harness()
    collect(*(ipfix(domain=domain) for domain in range(streams.MAX_STREAMS + 10)))
    assert (collect.streams.gauges()["streams"], collect.counts["streams_evicted"]) == (
        streams.MAX_STREAMS,
        10,
    )


def test_templates_past_the_limit_of_a_stream_are_refused():
    collect = Harness()
    collect(*(ipfix(template(PLAIN, 256 + number)) for number in range(streams.MAX_TEMPLATES + 10)))
    assert collect.streams.gauges()["templates"] == streams.MAX_TEMPLATES
    assert collect.counts["templates_refused"] == 10


def test_the_fields_of_all_templates_have_a_limit():
    collect, widest = Harness(), template([(1, 1)] * MAX_FIELDS)
    collect(*(ipfix(widest, domain=domain) for domain in range(streams.MAX_FIELDS_IN_ALL // MAX_FIELDS + 1)))
    assert collect.counts["templates_refused"] and not collect.counts["malformed"]
    collect(ipfix(template([(1, 1)] * (MAX_FIELDS + 1))))
    assert collect.counts["malformed"] == 1


def test_data_without_templates_is_held_up_to_the_limit():
    collect, fit = Harness(), streams.MAX_HELD_BYTES // 60_000
    collect(*(ipfix(a_set(256 + number, bytes(60_000))) for number in range(2 * fit)))
    assert (
        0.99 * fit < collect.streams.gauges()["sets_held"] == 2 * fit - collect.counts["no_template"] <= fit
    )
