"""The rendered containers, run as they are through the life of a JRaft cluster."""

import pytest

from harness.java import JRAFT_VERSIONS
from harness.kube.pod import InitError, StatefulSet
from harness.kube.render import Variant
from harness.wait import wait_for

pytestmark = pytest.mark.kubernetes

NEW, OLD = JRAFT_VERSIONS


def test_the_charts_defaults_seed_a_replica_but_let_an_emptied_voter_start(tmp_path):
    with StatefulSet(Variant("helm", tmp_path), NEW) as pods:
        first_start(pods)
        scale_up(pods)
        pod = pods.members[0]
        pod.terminate()
        pod.wipe()
        pod.start()
        assert "as a voter" in pod.seed["reason"]


@pytest.mark.parametrize(("variant", "version"), [("helm-tls", OLD), ("kustomize", NEW)])
def test_replicas_seed_themselves_through_a_clusters_life(variant, version, tmp_path):
    with StatefulSet(Variant(variant, tmp_path), version) as pods:
        first_start(pods)
        scale_up(pods)
        # As docs/kubernetes.md advises, now that every member has a snapshot.
        pods.manifests = pods.variant.render(require_snapshot=True)
        rolling_restart(pods)
        lost_volume(pods)


def first_start(pods):
    pods.start(3)
    for pod in pods.members:
        assert pod.seed["status"] == "skipped"
        pod.probe("app", "readinessProbe")
    pods.wait_value(pods.increment(3))


def scale_up(pods):
    pods.compact()
    # Only the last address behind the Service's name has the newest snapshot.
    source = pods.members[-1]
    pods.wait_value(pods.increment())
    newest = source.snapshot()

    pod = pods.new_node()
    pod.start()
    assert (pod.seed["status"], pod.seed["last_included_index"]) == ("installed", newest)
    assert "reader opened" in source.containers["snapgate"].output()
    assert f"snapshot_{newest}" in ask(pod, source.flag("snapgate", "advertise"))
    join(pods, pod)

    # The application can replace what the init container wrote.
    pods.advance()
    wait_for(lambda: not list(pod.dir.rglob(f"snapshot_{newest}")), "the seed to be deleted")


def rolling_restart(pods):
    for pod in reversed(pods.members):
        assert pod.terminate()["snapgate"] == 0
        pod.start()
        assert (pod.seed["status"], pod.seed_connections) == ("skipped", 0)
        pod.probe("app", "readinessProbe")
    pods.wait_value(pods.increment())


def lost_volume(pods):
    pod = pods.members[1]
    pod.terminate()
    pod.wipe()
    with pytest.raises(InitError, match="snapgate-require"):
        pod.launch()
    assert "as a voter" in pod.seed["reason"]

    # The procedure of docs/kubernetes.md: remove, snapshot, a new claim and pod, add.
    pods.remove(pod)
    pods.advance()
    pod.wipe()
    pod.start()
    assert pod.seed["status"] == "installed"
    assert pod.address not in pod.status().peers
    join(pods, pod)


def ask(pod, url):
    """List a gateway's snapshots, with the names and credentials that the init container has."""
    seeder = pod.manifest["spec"]["initContainers"][0]
    credentials = [arg for arg in seeder["args"] if arg.startswith(("--token", "--tls"))]
    return pod.run_to_end(seeder | {"name": "ask", "args": ["inspect", url, *credentials]})


def join(pods, pod):
    pods.add(pod)
    pods.wait_value(pods.increment())
    assert pod.install_requests() == 0
