"""The jar's `main`, which takes a snapshot and adds or removes a peer."""

import subprocess

import pytest

from harness.cluster import WITH_JAR, lone_leader
from harness.jar import jar
from harness.java import JRAFT_VERSIONS, counter_classpath, java
from harness.process import free_port
from harness.wait import PATIENCE

NEW, _ = JRAFT_VERSIONS


def cli(home, *args, status=0, version=NEW):
    """Returns its stderr. Without a version, the class path has only the jar."""
    path = f"{counter_classpath(version)}:{jar()}" if version else str(jar())
    command = [*java(path, home), "snapgate.jraft.Cli", *args]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr


def test_it_takes_a_snapshot_and_adds_and_removes_a_peer(tmp_path, jraft_version):
    def run(*args, status=0):
        return cli(tmp_path, *args, status=status, version=jraft_version)

    with lone_leader(tmp_path, WITH_JAR, jraft_version) as cluster:
        leader, node = cluster.leader(), cluster.new_node()
        node.start()
        cluster.increment()
        run("snapshot", "counter", leader.address)
        assert leader.snapshot_index() == leader.status().applied

        run("add-peer", "counter", leader.address, node.address)
        assert set(leader.status().peers) == {leader.address, node.address}
        assert node.wait_jar_install(leader).fallback is None
        assert "already" in run("add-peer", "counter", leader.address, node.address, status=1)

        run("remove-peer", "counter", f"{node.address},{leader.address}", node.address)
        assert leader.status().peers == [leader.address]
        assert "no member" in run("remove-peer", "counter", leader.address, node.address, status=1)

        assert "nonesuch" in run("snapshot", "nonesuch", leader.address, status=1)


def test_it_fails_when_no_member_answers(tmp_path):
    absent = f"127.0.0.1:{free_port()}"
    assert "add-peer failed" in cli(tmp_path, "add-peer", "counter", absent, absent, status=1)


@pytest.mark.parametrize("args", [(), ("snapshot", "counter"), ("snapshot", "counter", "nonsense")])
def test_wrong_usage(tmp_path, args):
    assert "usage: " in cli(tmp_path, *args, status=2)


def test_it_says_that_it_needs_the_applications_jars(tmp_path):
    args = ("snapshot", "counter", f"127.0.0.1:{free_port()}")
    assert "the application's own jars" in cli(tmp_path, *args, status=1, version=None)
