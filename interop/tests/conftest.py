import pytest

from harness.cluster import Cluster
from harness.java import JRAFT_VERSIONS


@pytest.fixture(scope="session", params=JRAFT_VERSIONS)
def jraft_version(request):
    return request.param


@pytest.fixture
def cluster(tmp_path, jraft_version):
    """Not yet started. Each node's logs stay under `tmp_path`."""
    with Cluster(tmp_path, jraft_version) as cluster:
        yield cluster
