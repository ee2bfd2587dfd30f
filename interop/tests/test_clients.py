"""The clients of docs/proxies.md, straight to a gateway."""

import re
import shutil

import pytest

from harness.clients import Aria2, Curl, Program, Wget, build_programs
from harness.snapgate import Gateway
from harness.specimen import BIG, MIB, digests

TOOLS = {"curl": Curl, "wget": Wget, "aria2c": Aria2}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return build_programs(tmp_path_factory.mktemp("programs"))


@pytest.fixture(params=["plain", "tls"])
def secrets(request, credentials):
    return credentials if request.param == "tls" else None


@pytest.fixture(params=[*TOOLS, "urllib", "java", "go"])
def client(request, secrets):
    if tool := TOOLS.get(request.param):
        return tool(secrets)
    return Program(request.getfixturevalue("programs")[request.param], secrets)


def serve(specimen, tmp_path, secrets, *flags):
    if secrets:
        flags += (f"--tls-cert={secrets.cert}", f"--tls-key={secrets.key}")
        flags += (f"--token-file={secrets.token_file}",)
    return Gateway(specimen.parent, tmp_path / "gateway.log", *flags)


def test_a_client_copies_every_byte_under_every_name(client, secrets, specimen, tmp_path):
    expected = digests(specimen)
    with serve(specimen, tmp_path, secrets) as gateway:
        assert gateway.url.startswith("https:" if secrets else "http:")
        client.copy(gateway.url, tmp_path / "copy", expected)
    assert digests(tmp_path / "copy") == expected


def test_a_client_resumes_where_its_copy_ends(client, secrets, specimen, tmp_path):
    # Unlike the source's bytes, these would not survive a download that started again.
    kept = b"k" * (2 * MIB)
    partial, expected = tmp_path / "copy" / BIG, tmp_path / "expected" / BIG
    for path, content in (
        (partial, kept),
        (expected, kept + (specimen / BIG).read_bytes()[len(kept) :]),
    ):
        path.parent.mkdir()
        path.write_bytes(content)
    with serve(specimen, tmp_path, secrets) as gateway:
        client.copy(gateway.url, partial.parent, [BIG])
    assert digests(partial.parent) == digests(expected.parent)


@pytest.mark.parametrize("tool", TOOLS)
def test_resuming_a_finished_file_succeeds_and_changes_nothing(tool, specimen, tmp_path):
    shutil.copytree(specimen, tmp_path / "copy")
    with serve(specimen, tmp_path, None) as gateway:
        client, copy = TOOLS[tool](), tmp_path / "copy" / BIG
        url = f"{client.open(gateway.url)['uri']}/{BIG}"
        if tool == "curl":
            # With -f, curl 7.88 takes the 416 for a failure.
            client("-C", "-", "-o", copy, url)
        else:
            client.download(url, copy)
    assert digests(tmp_path / "copy") == digests(specimen)


def test_aria2c_splits_a_file_over_several_connections(secrets, specimen, tmp_path):
    aria2, log = Aria2(secrets), tmp_path / "aria2.log"
    # Unthrottled, the first connection can finish before the others have begun.
    with serve(specimen, tmp_path, secrets, "--throttle=4MiB") as gateway:
        url = f"{aria2.open(gateway.url)['uri']}/{BIG}"
        aria2.download(url, tmp_path / "copy" / BIG, f"--log={log}", "--log-level=info")
    assert digests(tmp_path / "copy")[BIG] == digests(specimen)[BIG]
    ranged = re.findall(r"CUID#(\d+) - Response received:\nHTTP/1.1 206", log.read_text())
    assert len(set(ranged)) >= 2
