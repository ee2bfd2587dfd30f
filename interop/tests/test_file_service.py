"""JRaft's FileService and a gateway, asked the same. docs/http.md lists what differs."""

import base64
import http.client
import itertools
import json
import random
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import pytest

from harness.programs import run_jraft
from harness.snapgate import Gateway, snapgate
from harness.wait import PATIENCE

EREQUEST, EAGAIN, ENOENT, EIO = 1000, 1002, 1012, 1014
META = "__raft_snapshot_meta"
CHUNK = 128 * 1024
BUFFER = 1024
SIZES = (0, 1, BUFFER - 1, BUFFER, BUFFER + 1, 5000, CHUNK, 2 * CHUNK + 17)
FILES = {f"dir/{size}": random.Random(size).randbytes(size) for size in SIZES}


class Answer(NamedTuple):
    errno: int
    eof: bool = False
    read_size: int = 0
    data: bytes = b""


class Services:
    """Both services, on one snapshot. A request is a name, an offset and a count."""

    def __init__(self, version, store, link):
        self.version, self.store, self.link = version, store, link
        self.reader = json.loads(self.http("POST", "/readers")[1])["id"]

    def http(self, method, path):
        self.link.request(method, path)
        response = self.link.getresponse()
        return response, response.read()

    def ours(self, name, offset, count):
        query = urlencode({"offset": offset, "count": count})
        response, body = self.http("GET", f"/files/{self.reader}/{name}?{query}")
        if response.status != 200:
            return Answer(json.loads(body)["errno"])
        eof, size = (response.headers[f"X-Snapshot-{field}"] for field in ("Eof", "Read-Size"))
        return Answer(0, json.loads(eof), int(size), body)

    def jraft(self, requests, *throttle):
        stdin = "".join("\t".join(map(str, request)) + "\n" for request in requests)
        arguments = ("CallFileService", self.store, *throttle)
        output = run_jraft(self.version, self.store.parent, *arguments, stdin=stdin)
        rows = [line.split("\t") for line in output.splitlines() if "\t" in line]
        return [Answer(*map(json.loads, row[:3]), base64.b64decode(row[3])) for row in rows]

    def compare(self, requests):
        """Each request, with our answer and JRaft's."""
        for request, theirs in zip(requests, self.jraft(requests), strict=True):
            yield request, self.ours(*request), theirs


@pytest.fixture
def services(jraft_version, tmp_path):
    (tmp_path / "files/dir").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "files" / name).write_bytes(content)
    store = tmp_path / "store"
    snapgate("create", store, "--from", tmp_path / "files", "--index=4", "--term=1")
    with Gateway(store, tmp_path / "gateway.log") as gateway:
        link = http.client.HTTPConnection(urlsplit(gateway.url).netloc, timeout=PATIENCE)
        with closing(link):
            yield Services(jraft_version, store, link)


def table(counts):
    """Every file at offsets near its edges, with `counts` and those that just reach its end."""
    for name, content in FILES.items():
        size = len(content)
        for offset in {0, 1, BUFFER, CHUNK, size // 2, max(size - 1, 0), size, size + 1, 1 << 40}:
            for count in {*counts, *(size - offset + step for step in (-1, 0, 1))}:
                if count > 0:
                    yield name, offset, count


def test_bytes_and_eof_agree_for_counts_from_1024_up(services):
    counts = (BUFFER, BUFFER + 1, 2 * BUFFER, 3000, CHUNK, 1 << 20, (1 << 31) - 1)
    requests = [request for request in table(counts) if request[2] >= BUFFER]
    assert len(requests) > 400
    for request, ours, theirs in services.compare(requests):
        assert (ours.errno, ours.read_size) == (0, len(ours.data)), request
        assert theirs == (ours._replace(read_size=-1) if ours.eof else ours), request


def test_jraft_takes_a_smaller_count_for_1024_and_we_do_not(services):
    requests = [request for request in table((1, 100, BUFFER - 1)) if request[2] < BUFFER]
    assert len(requests) > 150
    for (name, offset, count), ours, theirs in services.compare(requests):
        wanted = FILES[name][offset : offset + count]
        assert ours == Answer(0, offset + count >= len(FILES[name]), len(wanted), wanted)
        rounded = services.ours(name, offset, BUFFER)
        assert (theirs.errno, theirs.eof, theirs.data) == (0, rounded.eof, rounded.data)


def test_a_bad_offset_or_count_is_erequest_in_both_whatever_the_name(services):
    ranges = [(0, 0), (0, -1), (-1, 1), (-1, 0), (-(1 << 63), CHUNK), (1 << 40, 0)]
    requests = [(name, *r) for name, r in itertools.product(["dir/5000", "absent", META], ranges)]
    for request, ours, theirs in services.compare(requests):
        assert ours == theirs == Answer(EREQUEST), request


def test_a_released_reader_is_enoent_in_both(services):
    good, bad = ("dir/5000", 0, CHUNK), ("dir/5000", 0, 0)
    ours = [services.ours(*good)]
    services.http("DELETE", f"/readers/{services.reader}")
    ours += [services.ours(*good), services.ours(*bad)]
    theirs = services.jraft([good, ("release",), good, bad])
    assert [a.errno for a in ours] == [a.errno for a in theirs] == [0, ENOENT, EREQUEST]


def test_an_unlisted_name_is_eio_in_jraft_and_enoent_here(services):
    (services.store / "snapshot_4/unlisted").write_text("on disk")
    requests = [(name, 0, CHUNK) for name in ("absent", "unlisted", "dir")]
    for request, ours, theirs in services.compare(requests):
        assert (ours, theirs) == (Answer(ENOENT), Answer(EIO)), request


def test_a_file_deleted_after_opening_is_eio_in_jraft_and_still_served_here(services):
    (services.store / "snapshot_4/dir/5000").unlink()
    ((_, ours, theirs),) = services.compare([("dir/5000", 0, CHUNK)])
    assert (ours.data, theirs) == (FILES["dir/5000"], Answer(EIO))


def fields(message):
    """Split a message whose fields each have one byte of tag and one of length."""
    while message:
        end = 2 + message[1]
        yield message[:end]
        message = message[end:]


def test_jraft_sends_the_whole_bare_meta_for_any_range(services):
    on_disk = (services.store / "snapshot_4" / META).read_bytes()
    bare = services.http("GET", f"/readers/{services.reader}/meta")[1]
    for (_, offset, count), ours, theirs in services.compare([(META, 0, CHUNK), (META, 5, 3)]):
        assert ours.data == on_disk[offset : offset + count]
        # JRaft encodes the message afresh, with the files in the order of a hash table.
        assert (theirs.eof, sorted(fields(theirs.data))) == (True, sorted(fields(bare)))


def test_a_spent_throttle_is_eagain_in_jraft_and_a_whole_body_here(services):
    request = ("dir/5000", 0, CHUNK)
    answers = services.jraft([request] * 20, str(2 * BUFFER))
    assert answers[0] == Answer(0, False, 2 * BUFFER, FILES["dir/5000"][: 2 * BUFFER])
    assert Answer(EAGAIN) in answers

    services.link.request("PUT", "/throttle", json.dumps({"bytes_per_second": 4 * BUFFER}))
    with services.link.getresponse() as response:
        assert json.load(response)["bytes_per_second"] == 4 * BUFFER
    assert services.ours(*request).data == FILES["dir/5000"]
