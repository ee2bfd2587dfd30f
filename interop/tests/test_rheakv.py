"""Backup and restore of RheaKV, and its checksums, on snapshots that it wrote itself."""

import json
import shutil
import string
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.backup import INDEX_STEP, RECORD, back_up, make_ticket, restore_node
from harness.cluster import Cluster
from harness.java import JRAFT_VERSIONS
from harness.process import free_port
from harness.rheakv import RheaKV
from harness.snapgate import Gateway, fetch, snapgate
from harness.wait import wait_for

KEYS = {
    f"{letter}{n}": f"value-{letter * n}" for letter in string.ascii_lowercase for n in range(9)
}
ABANDONED = {"a0": "overwritten", "a-abandoned": "1", "m-abandoned": "2", "z-abandoned": "3"}
REGIONS = (1, 2, 3)


@dataclass
class Backup:
    tree: Path
    port: int
    settings: tuple[str, str]


def stores(port):
    return [f"raft_data_region_{region}_{port}/snapshot" for region in REGIONS]


def stores_in(tree):
    return sorted(str(store.relative_to(tree)) for store in tree.glob("*/snapshot"))


def start_members(running, home, storage, ports, all_ports):
    """Start the members at `ports`, each in `home`/PORT, until the ExitStack `running` ends."""
    members = [
        running.push(RheaKV(home / str(port), port, storage, "serial", all_ports)) for port in ports
    ]
    for member in members:
        member.wait_ready()
    return members


@pytest.fixture(
    scope="module",
    params=[("RocksDB", "serial"), ("RocksDB", "parallel"), ("Memory", "serial")],
    ids="-".join,
)
def backup(request, tmp_path_factory):
    """The tree of a RheaKV that holds KEYS, fetched while it ran."""
    home = tmp_path_factory.mktemp("rheakv")
    backup = Backup(home / "backup", free_port(), request.param)
    with RheaKV(home / "source", backup.port, *backup.settings) as source:
        source.put(KEYS)
        source.snapshot()
        with Gateway(home / "source/raft", home / "gateway.log") as gateway:
            snapgate("fetch", gateway.url, backup.tree)
    assert stores_in(backup.tree) == stores(backup.port)
    return backup


@pytest.fixture
def damaged(backup, tmp_path):
    """A copy of the backup, with one bit wrong at the very end of region 2's zip."""
    tree = shutil.copytree(backup.tree, tmp_path / "damaged")
    (archive,) = tree.glob("*_2_*/snapshot/*/kv.zip")
    content = bytearray(archive.read_bytes())
    content[-1] ^= 1
    archive.write_bytes(content)
    return tree


def test_rheakv_listens_on_loopback_alone(tmp_path):
    port = free_port()
    with RheaKV(tmp_path, port, "Memory", "serial") as node:
        sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    (address,) = [line.split()[3] for line in sockets if f"pid={node.child.pid}," in line]
    assert address in (f"127.0.0.1:{port}", f"[::ffff:127.0.0.1]:{port}")


def test_a_tree_restored_for_another_port_has_every_key_and_takes_writes(backup, tmp_path):
    port = free_port()
    address = f"127.0.0.1:{port}"
    snapgate("restore", backup.tree, tmp_path / "raft", "--peers", address, "--node", address)
    assert stores_in(tmp_path / "raft") == stores(port)

    with RheaKV(tmp_path, port, *backup.settings) as restored:
        assert restored.scan() == KEYS
        later = {"a-later": "1", "m-later": "2", "z-later": "3"}
        restored.put(later)
        restored.snapshot()
        assert restored.scan() == KEYS | later


@pytest.mark.parametrize("backup", [("Memory", "serial")], indirect=True, ids="-".join)
def test_a_plain_copy_starts_empty_on_another_port_so_restore_insists_on_the_node(backup, tmp_path):
    port = free_port()
    ticket = make_ticket(backup.tree, [f"127.0.0.1:{port}", f"127.0.0.1:{free_port()}"])
    refusal = snapgate("restore", backup.tree, tmp_path / "refused", "--ticket", ticket, status=1)
    assert "--node" in refusal.stderr

    # A lone peer can only be the node.
    snapgate("restore", backup.tree, tmp_path / "lone", "--peers", f"127.0.0.1:{port}")
    assert stores_in(tmp_path / "lone") == stores(port)

    shutil.copytree(backup.tree, tmp_path / "raft")
    with RheaKV(tmp_path, port, *backup.settings) as copied:
        assert copied.scan() == {}


def test_rheakv_loads_snapshots_that_hold_a_record(backup, tmp_path):
    tree = shutil.copytree(backup.tree, tmp_path / "raft")
    assert len(list(tree.glob(f"*/snapshot/*/{RECORD}"))) == len(REGIONS)
    with RheaKV(tmp_path, backup.port, *backup.settings) as copied:
        assert copied.scan() == KEYS


def test_verify_passes_what_rheakv_wrote_and_names_the_region_that_is_damaged(backup, damaged):
    def faults(tree, status):
        report = json.loads(snapgate("verify", tree, "--json", status=status).stdout)
        assert [entry["store"] for entry in report["snapshots"]] == stores(backup.port)
        return [entry.get("error") for entry in report["snapshots"]]

    assert faults(backup.tree, status=0) == [None, None, None]
    first, second, third = faults(damaged, status=1)
    assert (first, third) == (None, None)
    assert "kv.zip" in second


def test_fetch_does_not_publish_a_zip_that_is_damaged_at_the_source(damaged, tmp_path):
    with Gateway(damaged, tmp_path / "gateway.log") as gateway:
        done = snapgate("fetch", gateway.url, tmp_path / "copy", "--json", status=1)
    outcomes = sorted(json.loads(done.stdout)["stores"], key=lambda entry: entry["store"])
    assert [entry["status"] for entry in outcomes] == ["installed", "failed", "installed"]
    assert "kv.zip" in outcomes[1]["reason"]
    assert not list((tmp_path / "copy").glob("*_2_*/snapshot/snapshot_*"))


def test_members_on_different_ports_make_one_copy_of_each_region(tmp_path):
    ports, tree = [free_port() for _ in range(3)], tmp_path / "backup"
    with ExitStack() as running:
        members = start_members(running, tmp_path, "Memory", ports, ports)
        members[0].put(KEYS)
        urls = []
        for port, member in zip(ports, members, strict=True):
            assert member.scan() == KEYS
            member.snapshot()
            gateway = Gateway(tmp_path / f"{port}/raft", tmp_path / f"{port}/gateway.log")
            urls.append(running.enter_context(gateway).url)

        snapgate("fetch", *urls, tree)
        names = stores_in(tree)
        assert len(names) == len(REGIONS)

        # Whichever member the stores were named after, it may be down next time.
        later = {"a-later": "1", "m-later": "2", "z-later": "3"}
        members[0].put(later)
        for member, url in zip(members, urls, strict=True):
            assert member.scan() == KEYS | later
            member.snapshot()
            snapgate("fetch", url, tree)
            assert stores_in(tree) == names

    port = free_port()
    address = f"127.0.0.1:{port}"
    snapgate("restore", tree, tmp_path / "raft", "--peers", address, "--node", address)
    with RheaKV(tmp_path, port, "Memory", "serial") as restored:
        assert restored.scan() == KEYS | later


@pytest.mark.parametrize("backup", [("Memory", "serial")], indirect=True, ids="-".join)
def test_rheakv_is_not_mixed_into_a_counters_backup(backup, tmp_path):
    tree = tmp_path / "backup"
    with Cluster(tmp_path, JRAFT_VERSIONS[0]) as cluster:
        counter = cluster.start(size=1)
        cluster.advance()
        with Gateway(counter.dir, tmp_path / "counter.log") as gateway:
            snapgate("fetch", gateway.url, tree)
    before = sorted(tree.rglob("*"))

    with Gateway(backup.tree.parent / "source/raft", tmp_path / "rheakv.log") as gateway:
        assert fetch(gateway.url, tree, status=1)["code"] == "other_cluster"
    assert sorted(tree.rglob("*")) == before


@pytest.fixture(scope="module")
def three_members(tmp_path_factory):
    """The home and ports of a stopped cluster. Its backup holds KEYS; it went on to ABANDONED."""
    home, ports = tmp_path_factory.mktemp("three"), [free_port() for _ in range(3)]
    with ExitStack() as running:
        first, *others = start_members(running, home, "RocksDB", ports, ports)
        first.put(KEYS)
        assert first.scan() == KEYS
        first.snapshot()
        with Gateway(home / f"{ports[0]}/raft", home / "gateway.log") as gateway:
            back_up(gateway.url, home / "backup")
        first.put(ABANDONED)
        for member in others:
            assert member.scan() == KEYS | ABANDONED
        # The harness discards a stopped member's write-ahead logs, so its keys need a snapshot.
        others[-1].snapshot()
    return home, ports


def restore_members(backup, home, ports, all_ports):
    ticket = make_ticket(backup, (f"127.0.0.1:{port}" for port in all_ports))
    for port in ports:
        tree = home / f"{port}/raft"
        tree.mkdir(parents=True)
        report = restore_node(backup, tree, ticket, f"127.0.0.1:{port}")
        assert [store["last_included_index"] for store in report["stores"]] == [INDEX_STEP] * 3
        assert stores_in(tree) == stores(port)
        assert len(list(tree.glob(f"*_{port}/meta/raft_meta"))) == len(REGIONS)


def write_to_each_region(member, name):
    """Ten writes to each, one at a time. Returns the pairs, all of which were acknowledged."""
    pairs = {f"{letter}-{name}-{n}": str(n) for letter in "amz" for n in range(10)}
    for key, value in pairs.items():
        member.put({key: value})
    return pairs


def test_three_members_restored_at_new_ports_agree_in_every_region(three_members, tmp_path):
    old_home, _ = three_members
    *early, late = ports = [free_port() for _ in range(3)]
    restore_members(old_home / "backup", tmp_path, ports, ports)

    with ExitStack() as running:
        members = start_members(running, tmp_path, "RocksDB", early, ports)
        expected = KEYS | write_to_each_region(members[0], "early")
        members += start_members(running, tmp_path, "RocksDB", [late], ports)
        expected |= write_to_each_region(members[-1], "late")
        assert [member.scan() for member in members] == [expected] * 3


def test_an_old_member_undoes_no_write_but_keeps_its_own_keys(three_members, tmp_path):
    old_home, ports = three_members
    *restored, old = ports
    restore_members(old_home / "backup", tmp_path, restored, ports)
    shutil.copytree(old_home / str(old), tmp_path / str(old))

    with ExitStack() as running:
        members = start_members(running, tmp_path, "RocksDB", restored, ports)
        expected = KEYS | write_to_each_region(members[0], "early")
        (returned,) = start_members(running, tmp_path, "RocksDB", [old], ports)
        expected |= write_to_each_region(returned, "late")
        assert [member.scan() for member in members] == [expected] * 2
        # Until a region has heard from its leader, RheaKV has another member answer the scan.
        loaded = f"onSnapshotLoadDone, last_included_index: {INDEX_STEP}"
        wait_for(lambda: returned.log.read_text().count(loaded) >= len(REGIONS), "every install")
        # RheaKV merges an installed snapshot into what it holds, as docs/backup.md warns.
        assert returned.scan() == ABANDONED | expected
