import pytest

from harness.cluster import Cluster
from harness.credentials import Credentials
from harness.java import JRAFT_VERSIONS
from harness.specimen import create_specimen
from harness.traffic import WatchedGateway


@pytest.fixture(scope="session", params=JRAFT_VERSIONS)
def jraft_version(request):
    return request.param


@pytest.fixture
def cluster(tmp_path, jraft_version):
    """Not yet started. Each node's logs stay under `tmp_path`."""
    with Cluster(tmp_path, jraft_version) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def credentials(tmp_path_factory):
    return Credentials(tmp_path_factory.mktemp("credentials"))


@pytest.fixture(scope="session")
def specimen(tmp_path_factory):
    """A snapshot's directory, shared by all tests, so not to be changed."""
    return create_specimen(tmp_path_factory.mktemp("specimen"))


@pytest.fixture
def watched(tmp_path, credentials):
    with WatchedGateway(tmp_path, credentials) as gateway:
        yield gateway
