"""RheaKV with the jar: a member installs eight regions at once."""

import json
import random
import re
import shutil
import zlib
from collections import Counter
from contextlib import ExitStack

import pytest

from harness import jvm
from harness.jar import installs
from harness.process import free_port
from harness.rheakv import RheaKV
from harness.snapgate import snapgate
from harness.wait import wait_for

LETTERS = "abcdefgh"
"""The keys of region n start with the nth."""
THROTTLE = "1MiB"
MAX_CHILD_RSS = 128 << 20


class Group:
    """Three members, of which the last comes and goes."""

    def __init__(self, home, running):
        self.home, self.running = home, running
        self.ports = [free_port() for _ in range(3)]
        self.expected = {}
        self.dice = random.Random(1)
        *self.steady, self.last = self.start(*self.ports)

    def start(self, *ports):
        settings = ("RocksDB", "serial", self.ports, LETTERS[1:], THROTTLE)
        members = [
            self.running.push(RheaKV(self.home / str(port), port, *settings)) for port in ports
        ]
        for member in members:
            member.wait_ready()
        return members

    def write(self, name, size):
        """As many writes to each region, so that their indexes keep in step."""
        pairs = {f"{letter}-{name}": self.dice.randbytes(size).hex() for letter in LETTERS}
        self.steady[0].put(pairs)
        self.expected |= {key: zlib.crc32(value.encode()) for key, value in pairs.items()}

    def wait_data(self, member, expected):
        wait_for(lambda: member.local() == expected, f"its own data (see {member.log})")

    def compact(self):
        for _ in range(2):
            self.write("latest", 8)
            for member in self.steady:
                self.wait_data(member, self.expected)
                member.snapshot()

    def snapshot_of(self, port, region):
        store = self.home / f"{port}/raft/raft_data_region_{region}_{port}/snapshot"
        return max(store.glob("snapshot_*"), key=lambda path: int(path.name.split("_")[1]))


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    with ExitStack() as running:
        group = Group(tmp_path_factory.mktemp("rheakv"), running)
        for n in range(8):
            group.write(f"bulk{n}", 96 << 10)
        yield group


@pytest.mark.parametrize("emptied", [False, True], ids=["was down", "emptied"])
def test_a_member_installs_eight_regions_at_once_through_one_child(group, emptied, capsys):
    port = group.ports[-1]
    group.write("doomed", 8)
    group.wait_data(group.last, group.expected)
    # RheaKV empties its database at each start, and fills it from its own snapshot.
    group.last.snapshot()
    group.last.kill()
    if emptied:
        shutil.rmtree(group.home / str(port))
    deleted = {f"{letter}-doomed": group.expected.pop(f"{letter}-doomed") for letter in LETTERS}
    for key in deleted:
        group.steady[0].delete(key)
    group.write("bulk0", 96 << 10)
    group.compact()

    (member,) = (group.last,) = group.start(port)
    children = set()

    def has_installed():
        children.update(jvm.children(member.child.pid))
        return len(installs(member.log.read_text())) >= len(LETTERS)

    wait_for(has_installed, f"eight installs (see {member.log})")
    before_any_ended = re.split("snapgate: (?:installed|the install)", member.log.read_text())[0]
    begun = set(re.findall(r"Node <(\S+)> received InstallSnapshotRequest", before_any_ended))
    assert len(begun) == len(LETTERS)
    (child,) = children

    # RheaKV merges a snapshot into what it holds, with or without the jar.
    kept = {} if emptied else deleted
    group.wait_data(member, group.expected | kept)
    group.write("later", 8)
    group.wait_data(member, group.expected | kept)

    done = installs(member.log.read_text())
    assert [install.fallback for install in done] == [None] * len(LETTERS)
    zips = set()
    for install in done:
        region = re.search(r"raft_data_region_(\d+)_", str(install.path))[1]
        original = group.snapshot_of(install.leader.split(":")[1], region)
        assert install.path.name == original.name
        assert (install.path / "kv.zip").read_bytes() == (original / "kv.zip").read_bytes()
        zips.add((original / "kv.zip").read_bytes())
    assert len(zips) == len(LETTERS)
    alike = max(Counter(position(install.path) for install in done).values())
    assert alike > 1, "no two regions have the same index, term and members"

    peak = jvm.peak_rss(child)
    with capsys.disabled():
        print(
            f"\neight regions, {alike} with one index and term: "
            f"{sum(install.downloaded for install in done)} bytes downloaded, "
            f"{sum(install.reused for install in done)} reused; child's peak RSS {peak >> 20} MiB"
        )
    assert peak < MAX_CHILD_RSS


def position(snapshot):
    (meta,) = json.loads(snapgate("inspect", snapshot, "--json").stdout)["snapshots"]
    return meta["last_included_index"], meta["last_included_term"], tuple(meta["peers"])
