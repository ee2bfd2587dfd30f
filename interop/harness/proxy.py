"""nginx and HAProxy, running the configurations of docs/proxies.md on loopback."""

import socket
from pathlib import Path

from .credentials import Credentials
from .manual import code_block
from .process import Process, free_port

# What a distribution's nginx.conf would provide, with nothing outside the test's directory.
NGINX_FRAME = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log access.log;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    include proxy.conf;
}
"""


class Proxy(Process):
    """Accepts connections at `urls["http"]` and `urls["https"]`, for a gateway at `upstream`.

    The gateway starts second, since its --advertise may name the proxy.
    """

    def __init__(self, program: str, heading: str, home: Path, credentials: Credentials) -> None:
        plain, secure = free_port(), free_port()
        self.urls = {"http": f"http://127.0.0.1:{plain}", "https": f"https://127.0.0.1:{secure}"}
        self.upstream = free_port()
        config = code_block("proxies.md", heading, program)
        for documented, ours in {
            "127.0.0.1:8080": f"127.0.0.1:{self.upstream}",
            "192.0.2.10:8000": f"127.0.0.1:{plain}",
            "192.0.2.10:8443": f"127.0.0.1:{secure}",
            "/etc/snapgate": str(credentials.cert.parent),
        }.items():
            config = config.replace(documented, ours)
        (home / "proxy.conf").write_text(config)
        if program == "nginx":
            (home / "nginx.conf").write_text(NGINX_FRAME)
            flags = ["-e", "stderr", "-p", str(home), "-c", "nginx.conf"]
        else:
            flags = ["-db", "-f", str(home / "proxy.conf")]
        super().__init__([program, *flags], home / "proxy.log")
        try:
            self.wait_for(lambda: accepts(plain), "its port")
        except BaseException:
            self.kill()
            raise


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
