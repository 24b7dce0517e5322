"""The loop in this process, where the model and the date can be tampered with."""

import contextlib
import json
import threading
import time
from datetime import datetime

import pytest

from ids_plugin.capture.clock import SteadyClock
from ids_plugin.detect.bundle import load_detector
from ids_plugin.pipeline import Pipeline
from ids_plugin.service.daemon import Daemon, Parts, Requests
from ids_plugin.service.inputs import open_inputs
from ids_plugin.service.metrics import METRICS, PREFIX, Metrics, flattened
from ids_plugin.service.warmup import warm_up
from ids_plugin.settings import Settings
from ids_plugin.sinks.fanout import Sinks
from tests.service.traffic import mute, send_udp
from tests.sinks.rsyslog import eventually
from training.lab.repeating import background


@contextlib.contextmanager
def running(host, detector, folder, **more):
    """Gives the metrics, and a function that reads the events so far."""
    feed = folder / "eve.json"
    feed.touch()
    sinks = [{"type": "file", "path": feed}]
    settings = Settings(capture={"interfaces": ["lab0"]}, sinks=sinks, state_dir=folder, **more)
    warm_up(detector, settings)
    clock, metrics, requests = SteadyClock(), Metrics(), Requests()
    pipeline = Pipeline(detector, settings, live=True, exports=settings.exports.live)
    with Sinks(settings.sinks, None, "test") as sinks, pipeline:

        def work():
            with host.network(), contextlib.ExitStack() as stack:
                inputs = [
                    stack.enter_context(contextlib.closing(each)) for each in open_inputs(settings, clock)
                ]
                Daemon(settings, Parts(clock, inputs, pipeline, sinks, metrics), lambda: settings).run(
                    requests
                )

        thread = threading.Thread(target=work)
        thread.start()
        try:
            eventually(lambda: metrics.counters)
            yield metrics, lambda: [json.loads(line) for line in feed.read_text().split("\n")[:-1]]
        finally:
            requests.stop = True
            thread.join()


def test_a_slow_model_sheds_verdicts_and_not_packets(hosts, tmp_path, rule_model):
    client, server = hosts
    mute(client, server)
    detector, sent = load_detector(rule_model("ports")), []
    judge = detector.judge
    detector.judge = lambda rows: time.sleep(len(rows) / 1000) or judge(rows)

    def burst():
        send_udp(client, server.address, range(1, 101))
        sent.append(100)
        time.sleep(0.025)

    with running(server, detector, tmp_path) as (metrics, events):
        with background(burst, seconds=40):
            eventually(lambda: metrics.counters["verdicts"]["shed"])
        eventually(lambda: metrics.counters["packets"] == sum(sent))
    counters = metrics.counters
    assert counters["interfaces"]["lab0"]["dropped"] == 0
    assert counters["verdicts"]["judged"] + counters["verdicts"]["shed"] >= counters["meter"]["flows"]
    assert "overload" in [event["health"]["code"] for event in events() if "health" in event]
    assert "open" in [event["ids"]["state"] for event in events() if "ids" in event]


@pytest.mark.parametrize("step", [-3600, 3600])
def test_after_a_step_of_the_date_alerts_come_and_carry_the_new_date(hosts, tmp_path, rule_model, step):
    client, server = hosts
    mute(client, server)
    date, detector = time.time_ns, load_detector(rule_model("ports"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: date() - step * 10**9)
        with running(server, detector, tmp_path) as (_, events):
            began = time.time()
            send_udp(client, server.address, range(1, 301))
            patch.undo()
            alert = eventually(lambda: [event for event in events() if "ids" in event])[0]
    for stamp in alert["timestamp"], alert["flow"]["start"], alert["ids"]["samples"][0]["start"]:
        assert began - 60 < datetime.fromisoformat(stamp).timestamp() < time.time()


def test_every_counter_is_exported_and_documented(hosts, tmp_path, rule_model, pytestconfig):
    more = {"meter": "nfstream", "exports": {"listen": ["udp://:0"]}}
    with running(hosts[1], load_detector(rule_model("ports")), tmp_path, **more) as (metrics, _):
        pass
    metrics.counters["drift"] = 0.25
    samples = [sample for metric in metrics.collect() for sample in metric.samples]
    assert {sample.name for sample in samples} == {PREFIX + name for name in [*METRICS, "model_info"]}
    assert len(samples) == len(list(flattened(metrics.counters))) + 1
    metrics.counters["drift"] = None
    assert PREFIX + "drift_ratio" not in [metric.name for metric in metrics.collect()]
    page = (pytestconfig.rootpath / "docs/operate.md").read_text()
    assert not [name for name in METRICS if f"`{name}`" not in page]
