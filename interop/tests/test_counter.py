"""The other tests trust the counter to stay on loopback and to notice a damaged snapshot."""

import subprocess

import pytest

from harness.node import Options


def test_a_node_listens_on_loopback_only(cluster):
    node = cluster.start(size=1)
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    bound = [line.split()[3] for line in sockets if f"pid={node.process.child.pid}," in line]
    assert {address.replace("[::ffff:127.0.0.1]", "127.0.0.1") for address in bound} == {
        node.address,
        f"127.0.0.1:{node.control_port}",
    }


def test_ballast_is_linked_between_snapshots_and_checked_on_load(cluster):
    node = cluster.start(size=1, options=Options(ballast_files=2, ballast_churn=1))
    cluster.advance()
    before = {path.name: path.stat().st_ino for path in node.store.glob("*/ballast-*")}
    cluster.advance()
    (kept,) = (path for path in node.store.glob("*/ballast-*") if path.name in before)
    assert kept.stat().st_ino == before[kept.name]

    node.kill()
    kept.write_bytes(kept.read_bytes()[::-1])
    with pytest.raises(ChildProcessError):
        node.start()
    assert f"{kept.name} is damaged" in node.process.output()
