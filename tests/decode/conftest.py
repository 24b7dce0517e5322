import pytest

from tests.packets import meter, timed, write


@pytest.fixture
def read(tmp_path):
    """Meter some packets, checking that batches of one frame give the same result."""

    def read(*packets, gap=0.001, **options):
        path = write(tmp_path / "capture", timed(packets, gap=gap), **options)
        result = meter(path)
        assert meter(path, batch=1) == result
        return result

    return read
