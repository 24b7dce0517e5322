import gc

import pytest

from ids_plugin.exports.protocols.collector import Collector
from ids_plugin.incidents.tracker import Tracker
from ids_plugin.service.reload import start_loading
from ids_plugin.settings import Settings


@pytest.mark.parametrize("keys", [{}, {"workers": 2}, {"exports": {"listen": ["udp://127.0.0.1:4739"]}}])
def test_a_reload_leaves_no_rehearsal_in_memory(keys):
    """Without the collector's help, which would pause capture. Compiling leaves cycles, so it comes first."""

    def holders_of_tables():
        return sum(type(each) in (Tracker, Collector) for each in gc.get_objects())

    settings = Settings(**keys)
    start_loading(lambda: settings, settings).result()
    gc.collect()
    gc.disable()
    try:
        before = holders_of_tables()
        start_loading(lambda: settings, settings).result()
        assert holders_of_tables() == before
    finally:
        gc.enable()
