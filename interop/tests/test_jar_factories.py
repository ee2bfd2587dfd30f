"""The jar, in applications that have a JRaftServiceFactory of their own."""

from dataclasses import replace

import pytest

from harness.cluster import WITH_JAR, lone_leader
from harness.java import JRAFT_VERSIONS, classpath, counter_classpath
from harness.process import REPOSITORY

NEW, _ = JRAFT_VERSIONS


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with lone_leader(tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def berkeley():
    """A node whose class path has a factory, listed as a service, for a log in Berkeley DB."""
    path = f"{counter_classpath(NEW)}:{classpath(REPOSITORY / 'interop/berkeley', NEW)}"
    return replace(WITH_JAR, classpath=path)


def with_service(options, factory, home):
    """Lists one more factory, which outranks Berkeley DB's."""
    service = home / "META-INF/services/com.alipay.sofa.jraft.JRaftServiceFactory"
    service.parent.mkdir(parents=True)
    service.write_text(f"snapgate.berkeley.{factory}\n")
    return replace(options, classpath=f"{options.classpath}:{home}")


def test_the_applications_factory_still_makes_the_log(shared, berkeley):
    with shared.learner(berkeley) as node:
        assert node.wait_jar_install(shared.leader()).fallback is None
        assert (node.dir / "log/je.lck").exists()


def test_its_own_snapshot_storage_is_left_alone(shared, berkeley, tmp_path):
    with shared.learner(with_service(berkeley, "OwnStorageFactory", tmp_path)) as node:
        node.wait_installed(shared.leader())
        assert "the application's own storage is copying" in node.process.output()
        assert "snapgate stands aside" in node.process.output()
        assert node.jar_installs() == []


def test_its_own_snapshot_directory_is_left_alone(shared, berkeley, tmp_path):
    leader = shared.leader()
    with shared.learner(with_service(berkeley, "OwnDirectoryFactory", tmp_path)) as node:
        node.wait_installed(leader)
        assert (node.dir / "snapshot-elsewhere" / leader.newest_snapshot().name).is_dir()
        assert not node.store.exists()
        assert "snapgate stands aside" in node.process.output()


@pytest.mark.parametrize(("factory", "installs"), [("BerkeleyFactory", 0), ("WrappedFactory", 1)])
def test_a_factory_that_is_set_in_code_needs_wrapping(shared, berkeley, factory, installs):
    with shared.learner(replace(berkeley, service_factory=f"snapgate.berkeley.{factory}")) as node:
        node.wait_installed(shared.leader())
        assert [install.fallback for install in node.jar_installs()] == [None] * installs
        assert (node.dir / "log/je.lck").exists()
