"""The jar on counter nodes: what it is made of, its installs, its child and its port."""

import http.client
import os
import platform
import re
import shutil
import signal
import socket
import ssl
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from harness.cluster import BALLAST, WITH_JAR, Cluster, lone_leader
from harness.jar import jar, stand_in
from harness.java import JRAFT_VERSIONS, counter_classpath
from harness.process import free_port
from harness.snapgate import BINARY, Gateway
from harness.wait import PATIENCE, wait_for

NEW, _ = JRAFT_VERSIONS
JAVA_8 = 52
RATE = 1 << 20
LEASE = 30
CRAWLING = WITH_JAR.with_properties(throttle="256KiB")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with lone_leader(tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def abandoned(tmp_path_factory):
    """A leader whose follower was killed mid-copy. The lease runs out while other tests run."""
    with lone_leader(tmp_path_factory.mktemp("abandoned")) as cluster:
        with cluster.learner(CRAWLING) as node:
            node.wait_staged(1)
        leader = cluster.leader()
        yield leader, pinned(leader)


def test_the_jar_is_java_8_bytecode_and_holds_only_its_own_classes():
    with zipfile.ZipFile(jar()) as archive:
        classes = {name: archive.read(name) for name in archive.namelist() if ".class" in name}
    assert "snapgate/jraft/SnapgateServiceFactory.class" in classes
    assert [name for name in classes if not name.startswith("snapgate/jraft/")] == []
    assert {int.from_bytes(code[6:8]) for code in classes.values()} == {JAVA_8}


@pytest.mark.parametrize("version", [*JRAFT_VERSIONS, "1.3.15.bugfix"])
def test_a_new_peer_installs_through_snapgate(tmp_path, version):
    with lone_leader(tmp_path, version=version) as cluster:
        leader, node = cluster.leader(), cluster.new_node()
        node.start()
        cluster.add(node)

        install = node.wait_jar_install(leader)
        assert install.fallback is None
        assert (install.downloaded, install.reused) == (BALLAST + len("10"), 0)
        assert (len(node.jar_lines()), leader.jar_lines()) == (1, [])

        # What was published is a snapshot that JRaft starts from, and later replaces.
        node.kill()
        assert node.start().value == 10
        cluster.advance()
        wait_for(lambda: not install.path.exists(), f"{node} to delete {install.path}")


def test_the_binary_in_the_jar_runs_and_leaves_no_file(shared, tmp_path):
    resource = tmp_path / f"snapgate/jraft/Linux-{platform.machine()}/snapgate"
    resource.parent.mkdir(parents=True)
    resource.symlink_to(BINARY)
    options = replace(WITH_JAR, classpath=f"{counter_classpath(NEW)}:{tmp_path}")
    with shared.learner(options.with_properties(binary="")) as node:
        assert node.wait_jar_install(shared.leader()).fallback is None
        program = str(Path(f"/proc/{node.jar_child().pid}/exe").readlink())
        assert program.startswith(str(node.home)) and program.endswith("(deleted)")
        assert list(node.home.rglob(".snapgate-binary-*")) == []


def test_the_child_is_found_on_the_path_and_gets_no_variable_of_snapgates(shared, tmp_path):
    (tmp_path / "snapgate").symlink_to(BINARY)
    variables = (f"PATH={tmp_path}:{os.environ['PATH']}", "SNAPGATE_THROTTLE=1", "OTHER=kept")
    options = replace(WITH_JAR, prefix=("env", *variables)).with_properties(binary="")
    with shared.learner(options) as node:
        assert node.wait_jar_install(shared.leader()).fallback is None
        environment = node.jar_child().environment()
        assert "OTHER=kept" in environment
        assert not any(entry.startswith("SNAPGATE_") for entry in environment)


def test_each_child_ends_with_its_jvm_in_the_middle_of_a_copy(tmp_path):
    with lone_leader(tmp_path) as cluster:
        leader, node = cluster.leader(), cluster.new_node()
        node.options = CRAWLING
        node.start()
        leader.add_learner(node)
        node.wait_staged(1)
        for parent in (node, leader):
            child = parent.jar_child()
            os.kill(parent.process.child.pid, signal.SIGKILL)
            try:
                wait_for(lambda it=child: not it.running, f"{parent}'s child to end", 10)
            except TimeoutError:
                os.kill(child.pid, signal.SIGKILL)
                raise


def is_paced(install):
    """A throttle may let a first burst through."""
    return install.fallback is None and install.ms > 0.75 * 1000 * BALLAST / RATE


THROTTLES = {
    "the node's": replace(WITH_JAR, snapshot_throttle_bytes=RATE),
    # At the node's own rate, the install would take most of an hour.
    "the property": replace(WITH_JAR, snapshot_throttle_bytes=1000).with_properties(throttle=RATE),
}


@pytest.mark.parametrize("throttle", THROTTLES)
def test_a_followers_throttle_paces_the_install(shared, throttle):
    with shared.learner(THROTTLES[throttle]) as node:
        assert is_paced(node.wait_jar_install(shared.leader()))


@pytest.mark.parametrize("throttle", THROTTLES)
def test_a_leaders_throttle_paces_the_install(tmp_path, throttle):
    with lone_leader(tmp_path, THROTTLES[throttle]) as cluster, cluster.learner() as node:
        assert is_paced(node.wait_jar_install(cluster.leader()))


def ask(address, method, path):
    """Over TLS, whatever the certificate. Returns the status and the body."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with closing(http.client.HTTPSConnection(address, timeout=PATIENCE, context=context)) as link:
        link.request(method, path)
        answer = link.getresponse()
        return answer.status, answer.read()


def test_the_port_serves_only_a_readers_id_over_tls_on_the_raft_interface(tmp_path):
    port, said = free_port(), tmp_path / "said"
    overheard = stand_in(tmp_path / "overheard", f'"$REAL" "$@" | tee "{said}"')
    options = WITH_JAR.with_properties(binary=overheard, port=port)
    with lone_leader(tmp_path, options) as cluster, cluster.learner(CRAWLING) as node:
        node.wait_staged(1)
        leader, address = cluster.leader(), f"127.0.0.1:{port}"
        assert leader.jar_child().listening() == [address]
        assert node.jar_child().listening() == []

        reader = wait_for(lambda: re.search(r"reader%3D(\w+)", said.read_text()), "the hint")[1]
        assert ask(address, "GET", f"/files/{reader}/data") == (200, b"10")
        assert reader not in leader.process.output() + node.process.output()

        wrong = reader[:-1] + ("1" if reader.endswith("0") else "0")
        closed = ["/", "/snapshots", "/readers", "/archive", "/throttle", "/metrics", "/healthz"]
        closed += [f"/files/{wrong}/data", f"/readers/{wrong}", f"/readers/{wrong}/archive"]
        for method, path in [*(("GET", path) for path in closed), ("POST", "/readers")]:
            status, body = ask(address, method, path)
            assert status == 404, path
            assert reader.encode() not in body

        with socket.create_connection(("127.0.0.1", port), PATIENCE) as plain:
            plain.sendall(f"GET /files/{reader}/data HTTP/1.1\r\nHost: x\r\n\r\n".encode())
            assert not plain.recv(4096).startswith(b"HTTP/1.1 2")


@pytest.mark.parametrize("is_taken", [False, True])
def test_the_port_is_the_raft_port_plus_10000_unless_that_is_taken(tmp_path, is_taken):
    with Cluster(tmp_path, NEW) as cluster, socket.socket() as other:
        cluster.options = WITH_JAR
        leader = cluster.new_node()
        ports = iter(free_port, None)
        port = next(it for it in ports if it > 20_000 and is_free(it - 10_000))
        leader.address = f"127.0.0.1:{port - 10_000}"
        if is_taken:
            other.bind(("127.0.0.1", port))
            other.listen()
        cluster.members = [leader]
        cluster.start_members(leader)
        cluster.compact()
        with cluster.learner() as node:
            assert node.wait_jar_install(leader).fallback is None
        (address,) = leader.jar_child().listening()
        assert address.startswith("127.0.0.1:")
        assert (address == f"127.0.0.1:{port}") != is_taken


def is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def pinned(leader):
    return leader.jar_child().open_files(leader.store)


def test_a_pin_ends_with_its_install(tmp_path):
    with lone_leader(tmp_path) as cluster, cluster.learner() as node:
        leader = cluster.leader()
        assert node.wait_jar_install(leader).fallback is None
        wait_for(lambda: not pinned(leader), "the pin to end", LEASE / 3)


def test_a_node_with_a_temporary_directory_of_its_own_installs(shared, tmp_path):
    """On the store's filesystem: from any other, JRaft itself can publish no snapshot."""
    temp = tmp_path / "temp"
    with shared.learner(replace(WITH_JAR, snapshot_temp_dir=str(temp))) as node:
        assert node.wait_jar_install(shared.leader()).fallback is None
        assert f"Renaming {temp} to " in node.process.output()


def test_a_gateway_beside_the_node_does_not_list_staging(shared, tmp_path):
    def listed():
        with urlopen(f"{gateway.url}/snapshots", timeout=PATIENCE) as answer:
            return answer.read().decode()

    with shared.learner(CRAWLING) as node:
        node.wait_staged(1)
    # As just before it is published, and of an application that nests a store in its snapshot.
    snapshot = shared.leader().newest_snapshot()
    shutil.copytree(snapshot, node.staging, dirs_exist_ok=True)
    shutil.copytree(snapshot, node.staging / snapshot.name)
    with Gateway(node.dir, tmp_path / "gateway.log") as gateway:
        assert "staging" not in listed() and snapshot.name not in listed()
        shutil.copytree(snapshot, node.store / snapshot.name)
        wait_for(lambda: snapshot.name in listed(), "the node's own snapshot to be listed")
        assert "staging" not in listed()


def test_a_pin_whose_follower_has_died_ends_by_its_lease(abandoned):
    leader, held_at_first = abandoned
    assert len(held_at_first) >= WITH_JAR.ballast_files
    wait_for(lambda: not pinned(leader), "the lease to end", LEASE * 1.5)
