"""deploy/haproxy, in real HAProxy before three gateways. The first has no snapshot."""

import json
import shutil
import signal
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from harness.clients import Curl
from harness.process import REPOSITORY, Process, free_port
from harness.proxy import accepts
from harness.snapgate import BINARY, Gateway, fetch
from harness.specimen import digests

# HAProxy chooses by the client's address, and all of 127/8 is ours.
CLIENTS = [f"127.0.0.{n}" for n in range(1, 41)]


@pytest.fixture
def site(tmp_path, specimen, credentials):
    config = (REPOSITORY / "deploy/haproxy/haproxy.cfg").read_text()
    token = f"--token-file={credentials.token_file}"
    with ExitStack() as stack:
        gateways = []
        for n in 1, 2, 3:
            store, port = tmp_path / f"store{n}", free_port()
            store.mkdir()
            if n > 1:
                shutil.copytree(specimen, store / specimen.name)
            flags = [
                f"--advertise=http://127.0.0.1:{port}",
                token,
                f"--admin-token-file={credentials.token_file}",
                "--grace=5m",
            ]
            gateway = Gateway(store, tmp_path / f"serve{n}.log", *flags, port=port)
            gateways.append(stack.enter_context(gateway))
            config = config.replace(f"192.0.2.1{n}:8080", f"127.0.0.1:{port}")
        port = free_port()
        (tmp_path / "cfg").write_text(config.replace("192.0.2.10:8000", f"127.0.0.1:{port}"))
        haproxy = Process(["haproxy", "-db", "-f", tmp_path / "cfg"], tmp_path / "haproxy.log")
        stack.enter_context(haproxy)
        site = SimpleNamespace(
            url=f"http://127.0.0.1:{port}",
            gateways=gateways,
            haproxy=haproxy,
            curl=Curl(credentials),
            token=token,
        )
        haproxy.wait_for(lambda: accepts(port), "its port")
        await_state(site, gateways[0], "DOWN")
        yield site


def await_state(site, gateway, state):
    line = f"gateways/node{site.gateways.index(gateway) + 1} is {state}"
    site.haproxy.wait_for(lambda: line in site.haproxy.output(), line)


def reached(site):
    """The gateways at which many clients' readers open."""
    urls = set()
    for client in CLIENTS:
        opened = site.curl("-f", "--interface", client, "-X", "POST", f"{site.url}/readers")
        reader = json.loads(opened)["reader_uri"]
        site.curl.send("DELETE", reader)
        urls.add(reader.partition("/readers/")[0])
    return urls


def test_a_gateway_gets_clients_only_once_it_has_a_snapshot(site, specimen, tmp_path):
    empty, *stocked = site.gateways
    assert reached(site) == {gateway.url for gateway in stocked}

    fetch(site.url, tmp_path / "store1", site.token)
    assert digests(tmp_path / "store1" / specimen.name) == digests(specimen)
    await_state(site, empty, "UP")
    assert reached(site) == {gateway.url for gateway in site.gateways}


def test_a_fetch_finishes_at_its_gateway_while_that_drains(site, specimen, tmp_path):
    _, *stocked = site.gateways

    def throttle(gateway, rate):
        body = json.dumps({"bytes_per_second": rate})
        site.curl("-f", "-X", "PUT", "-d", body, f"{gateway.url}/throttle")

    def is_sending(gateway):
        readers = json.loads(site.curl("-f", f"{gateway.url}/readers"))["readers"]
        return any(reader["bytes_sent"] > 100_000 for reader in readers)

    for gateway in stocked:
        throttle(gateway, 64 << 10)
    command = [BINARY, "fetch", site.url, tmp_path / "replica", site.token, "--timeout=5m"]
    with Process(command, tmp_path / "fetch.log") as client:
        serving = client.wait_for(lambda: next(filter(is_sending, stocked), None), "the copy")
        (other,) = (gateway for gateway in stocked if gateway is not serving)
        serving.child.send_signal(signal.SIGTERM)
        await_state(site, serving, "DOWN")
        assert reached(site) == {other.url}
        assert client.running

        # The other stays too slow to finish the copy in its place.
        throttle(other, 1024)
        throttle(serving, None)
        assert client.finish() == 0, client.output()
    assert digests(tmp_path / "replica" / specimen.name) == digests(specimen)
    assert serving.finish() == 0

    throttle(other, None)
    assert fetch(site.url, tmp_path / "later", site.token)["status"] == "installed"
