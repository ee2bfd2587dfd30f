"""deploy/systemd, as far as it can be checked where systemd is not running."""

import re
import signal
import subprocess
import sys

import pytest

from harness import seccomp
from harness.clients import Curl
from harness.process import REPOSITORY
from harness.snapgate import BINARY, Gateway, fetch
from harness.specimen import BIG, digests

UNIT = REPOSITORY / "deploy/systemd/snapgate@.service"
CONFINED = [sys.executable, "-P", seccomp.__file__, str(UNIT)]


@pytest.mark.parametrize(
    "check", [["verify", "--man=no"], ["security", "--offline=yes", "--threshold=20"]]
)
def test_systemd_finds_no_fault(check, tmp_path):
    unit = tmp_path / "snapgate@myapp.service"
    unit.write_text(UNIT.read_text().replace("/usr/local/bin/snapgate", str(BINARY)))
    done = subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    # A misspelt setting is only a warning.
    assert "snapgate@" not in done.stderr


def test_the_filter_stops_a_call_that_it_does_not_list():
    assert subprocess.run([*CONFINED, "taskset", "1", "true"]).returncode == -signal.SIGSYS


@pytest.mark.parametrize("tls", [False, True])
def test_the_gateway_serves_and_drains_under_the_filter(tls, specimen, credentials, tmp_path):
    settings = (UNIT.parent / "myapp.env").read_text()
    for example, ours in {
        "/etc/snapgate/myapp.token": credentials.token_file,
        "/etc/snapgate/myapp.crt": credentials.cert,
        "/etc/snapgate/myapp.key": credentials.key,
        "#SNAPGATE_TLS": "SNAPGATE_TLS" if tls else "#",
    }.items():
        settings = settings.replace(example, str(ours))
    launcher = [*CONFINED, "env", *re.findall(r"^\w+=.*$", settings, re.M)]

    with Gateway(specimen.parent, tmp_path / "serve.log", launcher=launcher) as gateway:
        trust = [f"--tls-ca={credentials.ca}"] if tls else []
        fetch(gateway.url, tmp_path / "replica", f"--token-file={credentials.token_file}", *trust)
        assert digests(tmp_path / "replica" / specimen.name) == digests(specimen)

        curl = Curl(credentials)
        curl.copy(gateway.url, tmp_path / "copy", [BIG])
        assert digests(tmp_path / "copy")[BIG] == digests(specimen)[BIG]
        for route in "/", "/metrics", "/archive":
            assert curl.status(gateway.url + route) == 200
        gateway.child.send_signal(signal.SIGTERM)
        assert gateway.finish() == 0
