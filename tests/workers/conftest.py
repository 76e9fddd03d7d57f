from contextlib import closing

import pytest

from support.fleet import Fleet


@pytest.fixture
def empty_fleet(request, tmp_path):
    """The servers and a new database, with no worker."""
    with closing(Fleet(request.config, tmp_path)) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def _standing_fleet(request, tmp_path_factory):
    with closing(Fleet(request.config, tmp_path_factory.mktemp("fleet"))) as fleet:
        fleet.start("steady", "--label", "pool=day")
        yield fleet


@pytest.fixture
def fleet(_standing_fleet):
    """A fleet whose worker `steady` has default settings, and outlives the tests of a module."""
    yield _standing_fleet
    _standing_fleet.reset(keep="steady")
    assert _standing_fleet.workers["steady"].poll() is None
