"""What fetch and restore must notice in a real node's directory before they write there."""

import shutil

import pytest

from harness.cluster import Cluster
from harness.java import JRAFT_VERSIONS, classpath, counter_classpath
from harness.node import Options
from harness.process import REPOSITORY
from harness.snapgate import fetch, restore

NEW, _ = JRAFT_VERSIONS


@pytest.fixture
def berkeley(tmp_path):
    """A leader and a follower that keep their logs in Berkeley DB."""
    path = f"{counter_classpath(NEW)}:{classpath(REPOSITORY / 'interop/berkeley', NEW)}"
    with Cluster(tmp_path, NEW) as cluster:
        leader = cluster.start(size=2, options=Options(classpath=path))
        assert (leader.dir / "log/je.lck").exists()
        yield cluster


def test_fetch_spares_the_snapshot_of_a_node_with_a_berkeley_db_log(berkeley):
    berkeley.advance()
    node, (source,) = berkeley.leader(), berkeley.followers()
    count = berkeley.increment()
    berkeley.wait_value(count)
    newer = source.snapshot()
    before = sorted(node.store.rglob("*"))

    for flags in ([], ["--force"]):
        refusal = fetch(source.url, node.store, "--keep=1", *flags, status=1)
        assert sorted(node.store.rglob("*")) == before
        assert refusal["code"] == "node_running"

    node.kill()
    assert fetch(source.url, node.store, "--keep=1", status=1)["code"] == "node_stopped"
    assert sorted(node.store.rglob("*")) == before
    assert fetch(source.url, node.store, "--force")["last_included_index"] == newer
    assert node.start(berkeley.members).value == count
    berkeley.wait_value(berkeley.increment())


def test_restore_refuses_a_node_with_a_berkeley_db_log_and_no_snapshot(berkeley, tmp_path):
    berkeley.wait_value(berkeley.increment(10))
    node, (source,) = berkeley.leader(), berkeley.followers()
    source.snapshot()
    backup = tmp_path / "backup"
    fetch(source.url, backup)
    command = (backup, node.store, "--peers", node.address)

    assert restore(*command, status=1)["code"] == "node_running"
    node.kill()
    assert restore(*command, status=1)["code"] == "occupied"
    assert not any(node.store.iterdir())

    node.wipe()
    assert restore(*command)["status"] == "installed"


def test_a_lone_raft_meta_marks_a_node_only_if_it_holds_a_vote(cluster, tmp_path):
    node, backup = cluster.start(size=1), tmp_path / "backup"
    count = cluster.advance()
    fetch(node.url, backup)
    node.kill()
    command = (backup, node.store, "--peers", node.address)

    shutil.rmtree(node.dir / "log")
    shutil.rmtree(node.store)
    assert [path.name for path in node.dir.iterdir()] == ["raft_meta"]
    assert restore(*command, status=1)["code"] == "occupied"

    # What a restore leaves if it is killed before it publishes the snapshot.
    node.wipe()
    restore(*command)
    shutil.rmtree(node.store)
    assert [path.name for path in node.dir.iterdir()] == ["raft_meta"]
    term = restore(*command)["last_included_term"]
    assert node.start().value == count
    assert cluster.leader().status().term > term


def test_fetch_names_a_stray_entry_that_would_stop_the_node(cluster):
    source = cluster.start(size=1)
    count = cluster.advance()
    node = cluster.new_node()
    seed = (source.url, node.store, "--node", node.address)
    stray = shutil.copytree(fetch(*seed)["path"], node.store / "snapshot_3.bak")

    refusal = fetch(*seed, status=1)
    assert refusal["code"] == "stray_entry"
    assert stray.name in refusal["reason"]
    with pytest.raises(ChildProcessError, match="NumberFormatException"):
        node.start()

    shutil.rmtree(stray)
    assert node.start().value == count
