import pytest

from tests.subscribers.probe import Probe


@pytest.fixture
def probe(tmp_path):
    return Probe(tmp_path)
