import pytest

from tests.render.conftest import browser, open_page  # noqa: F401
from tests.support.nights import Nights


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)
