"""The restore of docs/backup.md on three nodes, done right and with each slip.

Every case ends in one state, in a refusal, or with no write accepted until the odd node is stopped.
The ledger fails a test as soon as an acknowledged write is missing.
"""

import json
import shutil
import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness.backup import INDEX_STEP, back_up, make_ticket, restore_node
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.manual import run_documented
from harness.node import Options
from harness.snapgate import fetch, outcome, snapgate
from harness.wait import wait_for


@dataclass(frozen=True)
class Backup:
    path: Path
    value: int


@dataclass(frozen=True)
class Past:
    """A stopped cluster, which took writes after both of its backups."""

    cluster: Cluster
    older: Backup
    newer: Backup


def snapshot_and_back_up(ledger, path):
    value = ledger.check()
    source = ledger.cluster.followers()[0]
    source.snapshot()
    back_up(source.url, path)
    return Backup(path, value)


@pytest.fixture(scope="module")
def past(tmp_path_factory, jraft_version):
    home = tmp_path_factory.mktemp("past")
    with Cluster(home, jraft_version) as cluster:
        cluster.start(options=Options(ballast_files=2, ballast_bytes=100_000))
        ledger = Ledger(cluster)
        # Terms and a log that a cluster started afresh would not reach during a test.
        for _ in range(6):
            cluster.transfer(cluster.followers()[0])
            ledger.write(1)
        older = snapshot_and_back_up(ledger, home / "older")
        ledger.write(3)
        newer = snapshot_and_back_up(ledger, home / "newer")
        ledger.write(100)
        ledger.check()
        cluster.kill()
        yield Past(cluster, older, newer)


@pytest.fixture
def ledger(cluster, past):
    """Expects the newer backup. The members are stopped, at their old addresses with their data."""
    cluster.copy_members(past.cluster)
    ledger = Ledger(cluster, past.newer.value)
    yield ledger
    print(f"acknowledged writes: {ledger.acknowledged}")


def plan(cluster, backup):
    return make_ticket(backup.path, (node.address for node in cluster.members))


def plan_later(cluster, backup):
    """A ticket's time is in whole seconds."""
    now = int(time.time())
    wait_for(lambda: int(time.time()) > now, "the next second")
    return plan(cluster, backup)


def restore(backup, ticket, *nodes):
    """Empty and restore these nodes, and return the index and term that all of them got."""
    positions = set()
    for node in nodes:
        node.wipe()
        store = outcome(restore_node(backup.path, node.store, ticket, node.address))
        positions.add((store["last_included_index"], store["last_included_term"]))
    (position,) = positions
    return position


def refusal(backup, ticket, node):
    """The code of a restore that fails, and must leave the node's directory as it is."""
    before = sorted(node.dir.rglob("*"))
    report = restore_node(backup.path, node.store, ticket, node.address, status=1)
    assert sorted(node.dir.rglob("*")) == before
    return report["error"]["code"]


def restore_all_but_one(cluster, backup):
    """Return the two restored members, and the one that keeps its old data."""
    *restored, old = cluster.members
    restore(backup, plan(cluster, backup), *restored)
    return restored, old


def assert_it_can_carry_the_cluster(ledger, node):
    """It leads with what it holds, so anything that it lacks is lost to all."""
    ledger.cluster.transfer(node)
    ledger.write()
    ledger.check()


def assert_it_acknowledges_nothing(ledger, odd):
    """With one of the other two stopped, a write needs the odd node. Then both run again."""
    cluster = ledger.cluster
    wait_for(odd.stale_offers, f"{odd} to turn down the leader's snapshot")
    (follower,) = (node for node in cluster.followers() if node is not odd)
    follower.kill()
    assert not ledger.offer()
    cluster.start_members(follower)


def heal(ledger, odd):
    """A leader's snapshot that is newer than the odd node's replaces all that it holds."""
    others = [node for node in ledger.cluster.members if node is not odd]
    ledger.check(*others)
    for node in others:
        node.snapshot()
    wait_for(lambda: odd.status().installs, f"{odd} to install a snapshot")
    ledger.check()


def replace_disk(ledger, member):
    """The procedure of docs/recovery.md."""
    cluster = ledger.cluster
    member.kill()
    cluster.remove(member)
    member.wipe()
    # A node that has applied a later write has applied the removal.
    ledger.check()
    (source,) = cluster.followers()
    index = source.snapshot()

    variables = {"SOURCE": source.url, "STORE": member.store, "NODE": member.address}
    seed = outcome(json.loads(run_documented("recovery.md", "Replacing a disk", **variables)))
    assert (seed["status"], seed["last_included_index"]) == ("installed", index)
    with ledger.writing():
        member.start([*cluster.members, member])
        cluster.add(member)
    ledger.check()
    assert member.install_requests() == 0


def indexes(backup):
    snapshots = json.loads(snapgate("inspect", backup, "--json").stdout)["snapshots"]
    return sorted(snapshot["last_included_index"] for snapshot in snapshots)


@pytest.mark.parametrize("addresses", ["old", "new"])
def test_a_restored_cluster_agrees_and_loses_nothing(cluster, past, ledger, addresses):
    if addresses == "new":
        cluster.members = [cluster.new_node() for _ in range(3)]
    index, term = restore(past.newer, plan(cluster, past.newer), *cluster.members)
    assert index == INDEX_STEP

    *early, late = cluster.members
    cluster.start_members(*early)
    assert [node.status().value for node in early] == [past.newer.value] * 2
    ledger.write()
    first_leader = cluster.leader()
    assert first_leader.status().term > term

    # The late node has seen none of the writes, and has a vote in this election.
    with ledger.writing():
        first_leader.kill()
        cluster.start_members(late)
        cluster.leader()
        cluster.start_members(first_leader)
    assert_it_can_carry_the_cluster(ledger, late)
    assert [node.install_requests() for node in cluster.members] == [0, 0, 0]


def test_an_old_member_that_starts_first_is_not_elected(cluster, past, ledger):
    (voter, candidate), old = restore_all_but_one(cluster, past.newer)
    # The voter never stands, so the old member has the field to itself.
    voter.options = replace(voter.options, election_timeout_ms=600_000)
    cluster.start_members(old, voter)

    def judged():
        return "received PreVoteRequest" in voter.process.output()

    wait_for(judged, f"{voter} to compare its log with the old member's")
    assert not ledger.offer()

    with ledger.writing():
        cluster.start_members(candidate)
        assert cluster.leader() is candidate
    ledger.check()
    assert old.status().installs == 1
    assert_it_can_carry_the_cluster(ledger, old)


def test_an_old_member_that_returns_late_is_brought_into_line(cluster, past, ledger):
    restored, old = restore_all_but_one(cluster, past.newer)
    cluster.start_members(*restored)
    ledger.write()

    with ledger.writing():
        cluster.start_members(old)
        wait_for(lambda: old.status().leader, f"{old} to hear from a leader")
    ledger.check()
    assert old.status().installs == 1
    assert_it_can_carry_the_cluster(ledger, old)


def test_an_old_member_that_returns_during_an_election_loses_it(cluster, past, ledger):
    restored, old = restore_all_but_one(cluster, past.newer)
    cluster.start_members(*restored)
    ledger.write()
    first_leader, (survivor,) = cluster.leader(), cluster.followers()

    with ledger.writing():
        first_leader.kill()
        wait_for(lambda: survivor.status().leader is None, f"{survivor} to call an election")
        cluster.start_members(old)
    ledger.write()
    assert cluster.leader() is survivor
    assert old.status().installs == 1

    # Of the two that run next, only the old member has the last writes.
    survivor.kill()
    cluster.start_members(first_leader)
    ledger.write()
    cluster.start_members(survivor)
    ledger.check()


def test_a_node_with_another_backup_is_refused(cluster, past, ledger):
    *others, odd = cluster.members
    ticket = plan(cluster, past.newer)
    odd.wipe()
    assert refusal(past.older, ticket, odd) == "other_backup"
    assert [refusal(past.newer, ticket, node) for node in others] == ["occupied"] * 2

    restore(past.newer, ticket, *cluster.members)
    cluster.start_members(*cluster.members)
    assert_it_can_carry_the_cluster(ledger, odd)


def test_a_node_with_an_earlier_ticket_acknowledges_nothing(cluster, past, ledger):
    *others, odd = cluster.members
    restore(past.older, plan(cluster, past.older), odd)
    restore(past.newer, plan_later(cluster, past.newer), *others)
    cluster.start_members(*cluster.members)
    ledger.write()

    assert_it_acknowledges_nothing(ledger, odd)
    assert odd.status().value == past.older.value

    heal(ledger, odd)
    assert_it_can_carry_the_cluster(ledger, odd)


def test_two_backups_planned_in_one_second_do_not_mix(cluster, past, ledger):
    def plan_both():
        second = int(time.time())
        tickets = plan(cluster, past.newer), plan(cluster, past.older)
        return tickets if int(time.time()) == second else None

    *others, odd = cluster.members
    ticket, odd_ticket = wait_for(plan_both, "two tickets of one second")
    assert restore(past.newer, ticket, *others) != restore(past.older, odd_ticket, odd)
    # Either snapshot's term may be the higher, but the first new entry outranks both.
    cluster.start_members(*others)
    ledger.write()
    cluster.start_members(odd)

    assert_it_acknowledges_nothing(ledger, odd)
    heal(ledger, odd)


def test_a_node_with_a_later_ticket_blocks_writes_until_it_is_stopped(cluster, past, ledger):
    *others, odd = cluster.members
    ticket = plan(cluster, past.newer)
    restore(past.newer, ticket, *others)
    restore(past.older, plan_later(cluster, past.older), odd)
    cluster.start_members(*others)
    ledger.write()

    # Beside one other node, only the odd one can win: its last term is the higher.
    first_leader, (survivor,) = cluster.leader(), cluster.followers()
    first_leader.kill()
    cluster.start_members(odd)
    wait_for(lambda: survivor.status().leader == odd.address, f"{odd} to be elected")
    cluster.start_members(first_leader)
    for node in others:
        wait_for(node.stale_offers, f"{node} to turn down the odd node's snapshot")
    assert not ledger.offer()

    odd.kill()
    ledger.write()
    ledger.check()

    # Having voted, it must not simply be restored again.
    replace_disk(ledger, odd)
    assert_it_can_carry_the_cluster(ledger, odd)


def test_a_second_restore_outranks_a_member_left_from_the_first(cluster, past, ledger):
    first_ticket = plan(cluster, past.newer)
    first_index, first_term = restore(past.newer, first_ticket, *cluster.members)
    cluster.start_members(*cluster.members)
    ledger.write(20)
    abandoned = ledger.check()
    *others, left = cluster.members
    left_index = left.snapshot()
    cluster.kill()
    assert refusal(past.newer, first_ticket, left) == "occupied"

    index, term = restore(past.newer, plan_later(cluster, past.newer), *others)
    assert index == first_index < left_index
    assert term > first_term
    ledger.rewind(past.newer.value)
    cluster.start_members(*cluster.members)
    ledger.write(5)

    assert_it_acknowledges_nothing(ledger, left)
    # The limit that docs/backup.md names: until it is healed, it reads as it did.
    assert left.status().value == abandoned

    ledger.write(left_index - index)
    heal(ledger, left)
    assert_it_can_carry_the_cluster(ledger, left)


def test_a_restored_cluster_replaces_a_member_and_is_backed_up_and_restored(
    cluster, past, ledger, tmp_path
):
    backup = Backup(shutil.copytree(past.newer.path, tmp_path / "backup"), past.newer.value)
    (before_restore,) = indexes(backup.path)
    restore(backup, plan(cluster, backup), *cluster.members)
    cluster.start_members(*cluster.members)
    ledger.write()

    member = cluster.leader()
    replace_disk(ledger, member)
    assert_it_can_carry_the_cluster(ledger, member)

    # The old backup goes on, and --keep spares what it held from before the restore.
    member.snapshot()
    back_up(member.url, backup.path)
    backup = replace(backup, value=ledger.check())
    newest = member.snapshot()
    assert fetch(member.url, backup.path, "--keep=1")["status"] == "installed"
    assert indexes(backup.path) == [before_restore, newest]

    ledger.write()
    ledger.check()
    cluster.kill()
    *restored, old = cluster.members
    index, _ = restore(backup, plan_later(cluster, backup), *restored)
    assert index == 2 * INDEX_STEP
    ledger.rewind(backup.value)
    cluster.start_members(*cluster.members)
    ledger.check()
    assert old.status().installs == 1
    assert_it_can_carry_the_cluster(ledger, old)


def test_going_back_to_before_a_restore_still_outranks_its_members(cluster, past, ledger, tmp_path):
    backup = Backup(shutil.copytree(past.newer.path, tmp_path / "backup"), past.newer.value)
    before_restore = datetime.now(UTC).isoformat()
    restore(backup, plan(cluster, backup), *cluster.members)
    cluster.start_members(*cluster.members)
    ledger.write()
    snapshot_and_back_up(ledger, backup.path)
    cluster.kill()

    *restored, old = cluster.members
    peers = ",".join(node.address for node in cluster.members)
    planned = snapgate(
        "plan-restore", backup.path, "--at", before_restore, "--peers", peers, "--json"
    )
    # The chosen snapshot alone would give the index that the old member has already passed.
    index, _ = restore(backup, json.loads(planned.stdout)["ticket"], *restored)
    assert index == 2 * INDEX_STEP
    ledger.rewind(backup.value)
    cluster.start_members(*cluster.members)
    ledger.write()
    ledger.check()
    assert old.status().installs == 1
