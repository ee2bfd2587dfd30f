"""An install through the jar goes on from where it was, whatever has interrupted it."""

import os
import signal
from dataclasses import replace

import pytest

from harness.cluster import BALLAST, WITH_JAR, Cluster, lone_leader
from harness.java import JRAFT_VERSIONS
from harness.wait import wait_for

NEW, _ = JRAFT_VERSIONS
RATE = 1 << 20
PART = BALLAST // 3
UNFINISHED = 4 * WITH_JAR.ballast_bytes
"""Each of four connections may have a file that is staged at its length, but not yet whole."""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The leader paces each install, to three seconds, so that it is never done before its time."""
    options = WITH_JAR.with_properties(throttle=RATE)
    with lone_leader(tmp_path_factory.mktemp("shared"), options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def trio(tmp_path_factory):
    """Two of the ballast's files change with each snapshot."""
    with Cluster(tmp_path_factory.mktemp("trio"), NEW) as cluster:
        cluster.start(options=replace(WITH_JAR, ballast_churn=2))
        yield cluster


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=lambda it: it.name)
@pytest.mark.parametrize("side", ["leader", "follower"])
def test_a_child_that_dies_or_hangs_is_replaced(shared, side, blow):
    leader = shared.leader()
    with shared.learner() as node:
        node.wait_staged(PART)
        parent = leader if side == "leader" else node
        child = parent.jar_child()
        os.kill(child.pid, blow)

        install = node.wait_jar_install(leader)
        assert install.fallback is None and node.jar_failures() == []
        assert not child.running and parent.jar_child() != child
        # The line counts what every child has brought, so starting again would show.
        assert install.downloaded <= BALLAST + 2 * WITH_JAR.ballast_bytes


def test_across_a_restart_of_the_follower(shared):
    with shared.learner() as node:
        staged = node.wait_staged(PART)
        node.kill()
        # What is staged is compared, not trusted.
        damaged = min(node.staging.glob("ballast-*"), key=lambda file: file.stat().st_mtime_ns)
        damaged.write_bytes(bytes(WITH_JAR.ballast_bytes))
        node.start()
        install = node.wait_jar_install(shared.leader())
    assert install.fallback is None
    assert install.reused >= staged - UNFINISHED - WITH_JAR.ballast_bytes


def test_across_the_rpcs_timeout_where_jraft_alone_never_finishes(tmp_path):
    slow = replace(WITH_JAR, snapshot_throttle_bytes=RATE)
    with lone_leader(tmp_path, replace(WITH_JAR, install_timeout_ms=1000)) as cluster:
        with cluster.learner(slow) as node:
            install = node.wait_jar_install(cluster.leader())
            assert node.install_requests() > 1 and install.ms > 2000
            assert install.fallback is None and node.jar_failures() == []
            assert install.downloaded == BALLAST + len("10")

        with cluster.learner(replace(slow, jar=False)) as stock:
            requests = node.install_requests() + 1
            wait_for(lambda: stock.install_requests() >= requests, "JRaft to try for longer")
            assert stock.status().installs == 0


def test_repeated_requests_hold_no_more_threads(tmp_path):
    """They come from the pool that also answers votes."""
    options = replace(WITH_JAR, install_timeout_ms=300).with_properties(throttle="64KiB")
    with lone_leader(tmp_path, options) as cluster, cluster.learner() as node:
        wait_for(lambda: node.install_requests() >= 6, "the RPC to time out five times")
        # The JVM prints every thread's stack.
        os.kill(node.process.child.pid, signal.SIGQUIT)
        wait_for(lambda: "JNI global refs" in node.process.output(), "the stacks")
        assert node.jar_failures() == []
        # The dump may catch one that is taking over from the last.
        assert node.process.output().count("snapgate.jraft.Install.join(") in (1, 2)


@pytest.mark.parametrize("event", ["its child dies", "it takes another snapshot"])
def test_when_a_leader_has_dropped_the_first_request_and(tmp_path, event):
    options = replace(WITH_JAR, install_timeout_ms=500).with_properties(throttle=RATE)
    with lone_leader(tmp_path, options) as cluster, cluster.learner() as node:
        leader = cluster.leader()
        wait_for(lambda: node.install_requests() > 1, "the RPC to time out")
        staged = node.wait_staged(PART)
        if event == "its child dies":
            os.kill(leader.jar_child().pid, signal.SIGKILL)
        else:
            cluster.advance()
        install = node.wait_jar_install(leader)
    assert install.fallback is None and install.reused >= staged - UNFINISHED


def test_a_member_that_was_down_just_starts_and_moves_only_what_changed(trio):
    trio.advance()
    node = trio.followers()[0]
    node.kill()
    count = trio.compact()
    node.start(trio.members)

    install = node.wait_jar_install(trio.leader())
    changed = 2 * WITH_JAR.ballast_bytes
    assert install.fallback is None
    assert (install.downloaded, install.reused) == (changed + len(str(count)), BALLAST - changed)
    trio.wait_value(trio.increment())


def test_across_a_change_of_leader(trio):
    trio.compact()
    leader, successor = trio.leader(), trio.followers()[0]
    with trio.learner(WITH_JAR.with_properties(throttle=RATE // 2)) as node:
        staged = node.wait_staged(PART)
        trio.transfer(successor)
        install = node.wait_jar_install(successor)
        child = leader.jar_child()
        wait_for(lambda: not child.open_files(leader.store), "the first pin to end", 10)
    assert install.fallback is None and install.reused >= staged - UNFINISHED
