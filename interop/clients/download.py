"""Copies a gateway's only store with urllib, resuming files that are partly there.

    download.py URL DEST NAME...

$TOKEN is the bearer token and $SSL_CERT_FILE the CA, if there are any.
"""

import json
import os
import shutil
import sys
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import quote
from urllib.request import Request, urlopen


def send(method: str, url: str, status: int, offset: int = 0) -> HTTPResponse:
    request = Request(url, method=method)
    if token := os.environ.get("TOKEN"):
        request.add_header("Authorization", f"Bearer {token}")
    if offset:
        request.add_header("Range", f"bytes={offset}-")
    response: HTTPResponse = urlopen(request)
    if response.status != status:
        sys.exit(f"{method} {url}: {response.status}")
    return response


def download(url: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        offset = file.tell()
        with send("GET", url, 206 if offset else 200, offset) as response:
            shutil.copyfileobj(response, file)
            # Read in pieces, a body that was cut just ends.
            if response.length:
                sys.exit(f"GET {url}: {response.length} bytes are missing")


def main(url: str, dest: str, *names: str) -> None:
    with send("POST", f"{url}/readers", 201) as opened:
        manifest = json.load(opened)
    for name in names:
        download(f"{manifest['uri']}/{quote(name)}", Path(dest, name))
    send("DELETE", manifest["reader_uri"], 204).close()


if __name__ == "__main__":
    main(*sys.argv[1:])
