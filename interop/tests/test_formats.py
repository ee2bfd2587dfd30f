"""JRaft reads what snapgate writes, and prints it the same."""

import base64
import random
import shutil

import pytest

from harness.process import REPOSITORY, free_port
from harness.programs import run_jraft
from harness.snapgate import snapgate

FIXTURES = REPOSITORY / "tests/fixtures"
FILES = {
    "data": b"42",
    "empty": b"",
    "db/sst/000007.sst": random.Random(7).randbytes(300_000),
    "数据/快照.txt": "你好".encode(),
    '100% "full", it\'s said': b"awkward",
}


def create(store, peers):
    source = store.with_name("checkpoint")
    for name, content in FILES.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    snapgate("create", store, "--from", source, "--index=5000000000", "--term=1", "--peers", peers)


def assert_same_text(version, store):
    ours = snapgate("inspect", store, "--text").stdout
    assert "last_included_index" in ours
    assert ours == run_jraft(version, store.parent, "PrintMeta", store)


def test_a_node_boots_from_a_created_snapshot_and_continues_its_log(jraft_version, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    create(tmp_path / "snapshot", address)

    output = run_jraft(jraft_version, tmp_path, "BootNode", tmp_path, address)
    rows = [line.split("\t") for line in output.splitlines()]
    assert ["loaded", "5000000000", "1"] in rows
    assert {row[1]: base64.b64decode(row[2]) for row in rows if row[0] == "file"} == FILES
    # A new leader spends one entry on its configuration.
    assert ["applied", "5000000002"] in rows


def test_inspect_prints_a_created_meta_as_jraft_does(jraft_version, tmp_path):
    create(tmp_path / "snapshot", "10.0.0.1:8081,10.0.0.2:8081:1,node-3.example:8081::100")
    assert_same_text(jraft_version, tmp_path / "snapshot")


@pytest.mark.parametrize("name", ["counter", "rich", "empty", "rheakv"])
def test_inspect_prints_a_meta_that_jraft_wrote_as_jraft_does(jraft_version, tmp_path, name):
    assert_same_text(jraft_version, shutil.copytree(FIXTURES / name, tmp_path / name))


def test_inspect_prints_a_restored_meta_as_jraft_does(jraft_version, tmp_path):
    flags = ("--peers=10.9.9.1:8081", "--raft-meta=raft_meta")
    snapgate("restore", FIXTURES / "rich", tmp_path / "snapshot", *flags)
    assert_same_text(jraft_version, tmp_path / "snapshot")
