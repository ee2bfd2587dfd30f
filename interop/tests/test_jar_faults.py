"""The jar's installs under seeded faults, and over gRPC, each in a network of its own.

docs/testing.md explains FAULT_SEED and FAULT_SECONDS.
"""

import os
import socket
from dataclasses import replace
from functools import partial

from harness import faults
from harness.cluster import Cluster
from harness.jar import jar
from harness.java import JRAFT_VERSIONS, classpath, counter_classpath
from harness.ledger import Ledger
from harness.loopback import run_isolated
from harness.node import Options
from harness.process import REPOSITORY
from harness.wait import PATIENCE

GRPC_VERSION = "1.3.15.bugfix"


def test_no_fault_during_an_install_loses_a_write_or_a_byte(tmp_path, capfd):
    seed = int(os.environ.get("FAULT_SEED", "1"))
    seconds = float(os.environ.get("FAULT_SECONDS", "0"))
    version = JRAFT_VERSIONS[(seed - 1) % len(JRAFT_VERSIONS)]
    title = f"jar faults (seed {seed}, JRaft {version})"
    print(title)
    jar(), counter_classpath(version)

    tally = run_isolated(partial(faults.run, tmp_path, version, seed, seconds))

    with capfd.disabled():
        print(f"\n{title}: {tally}")
    assert all(tally.hits.values()), "a kind of fault never hit an install"
    # Falling back is safe, so a jar that always did would pass every other check.
    assert tally.installs["installed by snapgate"] > tally.installs["installed by JRaft's copier"]


def test_an_install_over_grpc_goes_through_snapgate_or_falls_back(tmp_path):
    grpc = classpath(REPOSITORY / "interop/grpc", GRPC_VERSION)
    options = Options(
        ballast_files=4,
        ballast_churn=1,
        classpath=f"{grpc}:{counter_classpath(GRPC_VERSION)}",
        jar=True,
    )
    jar()
    run_isolated(partial(install_over_grpc, tmp_path, options))


def install_over_grpc(home, options):
    with Cluster(home, GRPC_VERSION) as cluster:
        cluster.start(options=options)
        assert all(speaks_http2(node.address) for node in cluster.members)
        ledger, follower = Ledger(cluster), cluster.followers()[0]

        def catch_up():
            ledger.rewind(cluster.compact())
            cluster.start_members(follower)
            ledger.check()
            (install,) = follower.jar_installs()
            (leader,) = [node for node in cluster.members if node.address == install.leader]
            assert faults.digests(install.path) == faults.digests(leader.store / install.path.name)
            follower.kill()
            return install

        follower.kill()
        first = catch_up()
        assert (first.fallback, first.reused) == (None, 0)
        assert first.downloaded >= 4 * options.ballast_bytes

        second = catch_up()
        assert second.fallback is None
        assert second.reused >= 3 * options.ballast_bytes

        follower.options = replace(options, jvm=(*options.jvm, f"-Dsnapgate.binary={home}/absent"))
        assert "absent" in catch_up().fallback


def speaks_http2(address):
    host, port = address.split(":")
    settings = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    with socket.create_connection((host, int(port)), PATIENCE) as link:
        link.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings)
        return link.recv(len(settings), socket.MSG_WAITALL)[3:] == settings[3:]
