"""Backups of real nodes. test_restore.py restores whole clusters from them."""

import shutil
from pathlib import Path

from harness.backup import INDEX_STEP, RECORD, back_up
from harness.snapgate import fetch, restore, snapgate
from harness.wait import wait_for


def test_a_node_loads_a_snapshot_that_holds_a_record_and_later_deletes_it(cluster, tmp_path):
    node = cluster.start(size=1)
    count = cluster.advance()
    back_up(node.url, tmp_path / "backup")
    node.kill()
    node.wipe()
    shutil.copytree(tmp_path / "backup", node.store)
    (snapshot,) = node.store.glob("snapshot_*")
    assert (snapshot / RECORD).is_file()

    assert node.start().value == count
    assert cluster.advance() >= count + 5
    wait_for(lambda: not snapshot.exists(), f"{node} to delete {snapshot}")


def test_a_lone_node_restored_at_a_new_address_is_another_cluster_to_its_backup(cluster, tmp_path):
    original, backup = cluster.start(size=1), tmp_path / "backup"
    count = cluster.advance()
    back_up(original.url, backup)
    (before_restore,) = backup.glob("snapshot_*")
    original.kill()

    (node,) = cluster.members = [cluster.new_node()]
    assert restore(backup, node.store, "--peers", node.address)["last_included_index"] == INDEX_STEP
    assert not list(node.dir.rglob(".snapgate-*.json"))
    assert node.start().value == count
    cluster.advance()

    assert fetch(node.url, backup, status=1)["code"] == "other_cluster"
    copy = fetch(node.url, backup, "--other-history", "--keep=1")
    assert copy["last_included_index"] > INDEX_STEP
    assert set(backup.glob("snapshot_*")) == {before_restore, Path(copy["path"])}
    snapgate("verify", backup)
