"""The script of docs/tutorial.md."""

import os
import re
import signal
import socket

from harness.jar import installs
from harness.java import COUNTER
from harness.process import Process, free_port
from harness.snapgate import BINARY
from harness.wait import wait_for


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

    def all_have_ended():
        try:
            os.killpg(script.child.pid, 0)
        except ProcessLookupError:
            return True
        return False

    # A node's child ends by itself, just after the node.
    wait_for(all_have_ended, "the script's processes to end")


def test_the_script_adds_a_fourth_node_in_each_way_and_cleans_up(tmp_path, jraft_version):
    with tutorial(tmp_path, [free_port() for _ in range(4)], version=jraft_version) as script:
        assert script.finish() == 0, script.output()
    output = script.output()
    assert re.search(r"^node[123] is the leader$", output, re.M)
    stock, with_jar, seeding = re.split(r"^== (?:Adding|Seeding) .*$", output, flags=re.M)[1:]
    assert re.search(r"^without the jar, the install took [1-9]\d* ms$", stock, re.M), output
    took = re.search(r"^with the jar, the install took (\d+) ms$", with_jar, re.M)
    assert took, output
    assert int(took[1]) > 0
    (install,) = installs(with_jar)
    assert install.fallback is None
    assert install.downloaded >= 8 << 20
    assert not installs(stock + seeding)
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
