"""snapgate, nginx and the rsync daemon, each serving one data set on loopback."""

import json
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from harness.credentials import Credentials
from harness.process import Process, free_port
from harness.proxy import accepts
from harness.snapgate import Gateway
from harness.wait import PATIENCE

from .datasets import Dataset
from .lab import Lab
from .process import failure, pinned
from .tools import NGINX

HOST = "127.0.0.1"
CIPHER = "TLS_AES_128_GCM_SHA256"
"""Both servers use it in the TLS rows. It is a TLS 1.3 suite, so it fixes the version too."""

# One process, since it gets one core; its CPU time is then the whole server's.
NGINX_CONF = """
daemon off;
master_process off;
# Read only when run as root, where the default names a group that Debian lacks.
user root;
pid nginx.pid;
error_log stderr warn;
events {{ worker_connections 4096; multi_accept on; }}
http {{
    access_log off;
    # rclone finds the files in the listing.
    autoindex on;
    sendfile on;
    sendfile_max_chunk 0;
    tcp_nopush on;
    tcp_nodelay on;
    keepalive_requests 1000000000;
    open_file_cache max=100000 inactive=1h;
    open_file_cache_valid 1h;
    default_type application/octet-stream;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{ listen {host}:{port} backlog=4096 {tls}; root "{root}"; }}
}}
"""

# Continues the listen directive.
NGINX_TLS = """ssl;
    ssl_certificate "{chain}";
    ssl_certificate_key "{key}";
    ssl_protocols TLSv1.3;
    ssl_conf_command Ciphersuites {cipher};
    ssl_buffer_size 64k;
    output_buffers 1 256k
"""

RSYNC_MODULE = "snapshot"
RSYNC_CONF = """
use chroot = no
reverse lookup = no
log file = {home}/rsyncd.log
{identity}
[{module}]
path = {root}
"""


@dataclass(frozen=True)
class Server:
    process: Process
    port: int
    tls: Credentials | None = None

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{HOST}:{self.port}"

    @cached_property
    def trust(self) -> ssl.SSLContext:
        assert self.tls
        return ssl.create_default_context(cafile=self.tls.ca)

    def connect(self) -> HTTPConnection:
        if not self.tls:
            return HTTPConnection(HOST, self.port, timeout=PATIENCE)
        connection = HTTPSConnection(HOST, self.port, timeout=PATIENCE, context=self.trust)
        connection.connect()
        if not (cipher := connection.sock.cipher()) or cipher[0] != CIPHER:
            raise failure(self.process, f"chose {cipher}, not {CIPHER}")
        return connection

    def request(
        self,
        method: str,
        path: str,
        status: int = 200,
        headers: dict[str, str] | None = None,
        body: str | None = None,
        over: HTTPConnection | None = None,
    ) -> bytes:
        """One answer's body, by default on a new connection. Any other status is an error."""
        try:
            with nullcontext(over) if over else closing(self.connect()) as connection:
                connection.request(method, path, body, headers or {})
                response = connection.getresponse()
                answer = response.read()
        except (OSError, HTTPException) as error:
            raise failure(self.process, f"failed {method} {path}: {error!r}") from error
        if response.status != status:
            raise failure(
                self.process,
                f"answered {method} {path} with {response.status}, not {status}: {answer[:300]!r}",
            )
        return answer

    def open_files(self) -> str:
        """The URL path under which the snapshot's files are served."""
        return ""


class Snapgate(Server):
    def open_files(self) -> str:
        """Open a new reader."""
        uri: str = json.loads(self.request("POST", "/readers", status=201))["uri"]
        return urlsplit(uri).path

    def sent_bytes(self) -> int:
        """The snapshot bytes that it has sent since it started."""
        metrics = self.request("GET", "/metrics")
        if found := re.search(rb"^snapgate_sent_bytes_total (\d+)$", metrics, re.MULTILINE):
            return int(found[1])
        raise failure(self.process, "has no snapgate_sent_bytes_total in /metrics")


@contextmanager
def snapgate(
    lab: Lab,
    data: Dataset | Path,
    core: int | None,
    flags: Sequence[str] = (),
    tls: Credentials | None = None,
) -> Iterator[Snapgate]:
    root = data.store if isinstance(data, Dataset) else data
    if tls:
        flags = [*flags, f"--tls-cert={tls.cert}", f"--tls-key={tls.key}"]
    log = lab.directory("snapgate") / "snapgate.log"
    with pinned(core):
        gateway = Gateway(root, log, *flags, binary=lab.binary)
    with gateway:
        yield Snapgate(gateway, int(gateway.url.rpartition(":")[2]), tls)


@contextmanager
def nginx(
    lab: Lab, data: Dataset, core: int | None, tls: Credentials | None = None
) -> Iterator[Server]:
    home = lab.directory("nginx")
    port = free_port()
    conf = home / "nginx.conf"
    secure = NGINX_TLS.format(chain=tls.cert, key=tls.key, cipher=CIPHER) if tls else ""
    conf.write_text(NGINX_CONF.format(host=HOST, port=port, root=data.snapshot, tls=secure))
    command = [str(NGINX.install()), "-p", str(home), "-c", str(conf), "-e", "stderr"]
    with pinned(core):
        process = Process(command, home / "nginx.log")
    with process:
        process.wait_for(lambda: accepts(port), "its port")
        yield Server(process, port, tls)


@contextmanager
def rsync_daemon(lab: Lab, root: Path) -> Iterator[int]:
    """The port of a daemon that offers `root` as `RSYNC_MODULE`."""
    home = lab.directory("rsyncd")
    port = free_port()
    # Started by root it would become nobody, who cannot enter the scratch directory.
    identity = "uid = 0\ngid = 0" if os.geteuid() == 0 else ""
    conf = home / "rsyncd.conf"
    conf.write_text(RSYNC_CONF.format(home=home, identity=identity, module=RSYNC_MODULE, root=root))
    command = ["rsync", "--daemon", "--no-detach", f"--config={conf}"]
    command += [f"--address={HOST}", f"--port={port}"]
    with Process(command, home / "rsync.log") as process:
        process.wait_for(lambda: accepts(port), "its port")
        yield port
