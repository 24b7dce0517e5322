import gc

from ids_plugin.incidents.tracker import Tracker
from ids_plugin.service.reload import start_loading
from ids_plugin.settings import Settings


def test_a_reload_leaves_no_rehearsal_in_memory():
    def trackers():
        return sum(type(each) is Tracker for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = trackers()
        start_loading(Settings, Settings()).result()
        assert trackers() == before
    finally:
        gc.enable()
