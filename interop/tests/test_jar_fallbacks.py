"""The jar never makes a node worse: what snapgate cannot install, JRaft's copier does."""

import os
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest

from harness.cluster import BALLAST, WITH_JAR, lone_leader
from harness.jar import small_disk, stand_in
from harness.wait import wait_for

WITHOUT_JAR = replace(WITH_JAR, jar=False)
HANGS = "exec sleep 600"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with lone_leader(tmp_path_factory.mktemp("shared")) as cluster:
        yield cluster


def reason_for_fallback(cluster, options=None):
    with cluster.learner(options) as node:
        install = node.wait_jar_install(cluster.leader())
        assert node.jar_failures() == []
    assert (install.downloaded, install.reused) == (BALLAST + len("10"), 0)
    return install.fallback or "it did not fall back"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ('exec "$REAL" child --protocol=0', "use the jar of the same release"),
        ("echo rubbish; exec sleep 600", "does not speak the jar's protocol"),
        ("exec cat /dev/zero", "does not speak the jar's protocol"),
        (HANGS, "has hung"),
    ],
    ids=["another protocol", "rubbish", "an endless line", "hangs"],
)
def test_a_follower_with_an_unfit_binary(shared, tmp_path, script, reason):
    options = WITH_JAR.with_properties(binary=stand_in(tmp_path / "unfit", script))
    assert reason in reason_for_fallback(shared, options)


@pytest.mark.parametrize(
    ("name", "value"), [("binary", "/no/such/snapgate"), ("throttle", "brisk"), ("port", "70000")]
)
def test_a_follower_with_a_bad_property(shared, name, value):
    assert value in reason_for_fallback(shared, WITH_JAR.with_properties(**{name: value}))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (WITHOUT_JAR, "the leader does not have the jar"),
        (WITH_JAR.with_properties(enabled="false"), "the leader does not have the jar"),
        (WITH_JAR.with_properties(binary="/no/such/snapgate"), "the leader has declined"),
    ],
    ids=["no jar", "disabled", "no binary"],
)
def test_a_leader_that_cannot_serve(tmp_path, options, reason):
    with lone_leader(tmp_path, options) as cluster:
        assert reason in reason_for_fallback(cluster)


def test_a_leader_whose_binary_hangs(tmp_path):
    options = WITH_JAR.with_properties(binary=stand_in(tmp_path / "hangs", HANGS))
    with lone_leader(tmp_path, options) as cluster:
        assert "the leader has declined: snapgate has hung" in reason_for_fallback(cluster)


@pytest.mark.parametrize(("name", "value"), [("binary", "/no/such/snapgate"), ("port", "70000")])
def test_a_node_with_a_bad_property_says_so_at_its_start(tmp_path, name, value):
    with lone_leader(tmp_path, WITH_JAR.with_properties(**{name: value})) as cluster:
        (warning,) = wait_for(cluster.leader().jar_lines, "the warning")
        assert "cannot start" in warning and value in warning


def test_followers_without_the_jar_or_with_it_disabled_start_no_child_and_open_no_port(tmp_path):
    ran = tmp_path / "ran"
    telltale = WITH_JAR.with_properties(binary=stand_in(tmp_path / "telltale", f'touch "{ran}"'))
    with lone_leader(tmp_path) as cluster:
        for options in (WITHOUT_JAR, telltale.with_properties(enabled="false")):
            with cluster.learner(options) as node:
                node.wait_installed(cluster.leader())
                assert node.jar_lines() == []
        assert cluster.leader().jar_child().listening() == []
    assert not ran.exists()


@contextmanager
def black_hole():
    """A port that drops each SYN, as a firewall does, since its queue is full."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        address = server.getsockname()
        with socket.create_connection(address):
            yield address[1]


def test_a_blocked_port_costs_two_seconds_once_and_leaves_no_pin(tmp_path):
    with black_hole() as port:
        script = f'"$REAL" "$@" | sed -u "s/port%3D[0-9]*/port%3D{port}/"'
        options = replace(WITH_JAR, ballast_files=1)
        options = options.with_properties(binary=stand_in(tmp_path / "walled", script))
        with lone_leader(tmp_path, options) as cluster, cluster.learner() as node:
            leader = cluster.leader()
            first = node.wait_jar_install(leader)
            child = leader.jar_child()
            wait_for(lambda: not child.open_files(leader.store), "the pin to end", 10)

            leader.remove_learner(node)
            cluster.compact()
            leader.add_learner(node)
            second = node.wait_jar_install(leader, times=2)

    assert str(port) in first.fallback and second.fallback == first.fallback
    # The first time also covers JRaft's copy in a cold JVM.
    assert second.ms < 1500 <= first.ms < 2000 + 2000


def test_a_fallback_after_the_rpcs_timeout_ends_with_the_next_request(tmp_path):
    impatient = replace(WITH_JAR, ballast_files=1, install_timeout_ms=2000)
    options = WITH_JAR.with_properties(binary=stand_in(tmp_path / "hangs", HANGS))
    with lone_leader(tmp_path, impatient) as cluster, cluster.learner(options) as node:
        install = node.wait_jar_install(cluster.leader())
        assert "has hung" in install.fallback
        # It did not wait for the child again, and it was the first URI that had died.
        assert install.ms < 4000
        assert "through JRaft's copier" in node.jar_failures()[0]


def fill(path):
    with pytest.raises(OSError, match="No space left"), path.open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(BALLAST))


@contextmanager
def learner_on_a_small_disk(cluster, options):
    may_mount = subprocess.run(["unshare", "-rm", "true"], check=False).returncode == 0
    if not may_mount and os.environ.get("CI") != "true":
        pytest.skip("`unshare -rm` does not work here")
    with cluster.learner(start=False) as node:
        node.options = replace(options, prefix=small_disk(node.store, 2 * BALLAST))
        node.start()
        yield node


def test_what_jrafts_copier_has_left_gives_way_on_a_full_disk(shared):
    with learner_on_a_small_disk(shared, WITH_JAR) as node:
        temp = node.as_it_sees(node.store / "temp")
        temp.mkdir()
        fill(temp / "half-copied")
        shared.leader().add_learner(node)
        assert node.wait_jar_install(shared.leader()).fallback is None


@pytest.mark.parametrize("when", ["before", "midway"])
def test_a_node_with_a_full_disk_lives_and_installs_once_there_is_room(shared, when):
    leader = shared.leader()
    options = WITH_JAR.with_properties(throttle="1MiB" if when == "midway" else "off")
    with learner_on_a_small_disk(shared, options) as node:
        filler = node.as_it_sees(node.store / "filler")
        if when == "before":
            fill(filler)
        leader.add_learner(node)
        if when == "midway":
            node.wait_staged(1)
            fill(filler)

        node.process.wait_for(lambda: len(node.jar_failures()) >= 2, "two installs to fail")
        assert "space" in node.jar_failures()[0]
        assert node.status().installs == 0

        filler.unlink()
        node.wait_jar_install(leader)


def test_the_jar_can_be_removed_with_staging_left(shared):
    leader = shared.leader()
    with shared.learner(WITH_JAR.with_properties(throttle="256KiB")) as node:
        node.wait_staged(1)
        node.kill()
        node.options = WITHOUT_JAR
        node.start()
        node.wait_installed(leader)
        node.kill()
        assert node.start().value == leader.status().value
        assert node.staging.exists()
