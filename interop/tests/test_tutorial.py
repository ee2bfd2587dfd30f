"""The script of docs/tutorial.md."""

import os
import re
import signal
import socket

import pytest

from harness.java import COUNTER
from harness.process import Process, free_port
from harness.snapgate import BINARY


def tutorial(tmp_path, ports, *args, version="1.4.1"):
    (tmp_path / "tmp").mkdir()
    settings = [
        f"SNAPGATE={BINARY}",
        f"JRAFT_VERSION={version}",
        f"RAFT_PORTS={' '.join(map(str, ports))}",
        f"TMPDIR={tmp_path / 'tmp'}",
    ]
    return Process(["env", *settings, COUNTER / "run", *args], tmp_path / "run.log")


def assert_nothing_is_left(script, tmp_path):
    assert not any((tmp_path / "tmp").iterdir())
    with pytest.raises(ProcessLookupError):
        os.killpg(script.child.pid, 0)


def test_the_script_seeds_a_fourth_node_and_cleans_up(tmp_path, jraft_version):
    with tutorial(tmp_path, [free_port() for _ in range(4)], version=jraft_version) as script:
        assert script.finish() == 0, script.output()
    output = script.output()
    assert re.search(r"^node[123] is the leader$", output, re.M)
    seeded = int(re.findall(r"snapshot at count (\d+)", output)[-1])
    last = re.search(r"node4 counts (\d+); the leader sent it 0 snapshots\n\Z", output)
    assert last, output
    assert int(last[1]) > seeded >= 10
    assert_nothing_is_left(script, tmp_path)


def test_the_script_cleans_up_when_it_is_stopped(tmp_path):
    with tutorial(tmp_path, [free_port() for _ in range(4)], "--stay") as script:
        script.wait_for(lambda: "until Ctrl-C" in script.output(), "the cluster")
        script.child.send_signal(signal.SIGTERM)
        script.finish()
    assert_nothing_is_left(script, tmp_path)


def test_the_script_refuses_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with tutorial(tmp_path, [free_port(), free_port(), free_port(), port]) as script:
            assert script.finish() == 1
    assert f"port {port} is in use" in script.output()
