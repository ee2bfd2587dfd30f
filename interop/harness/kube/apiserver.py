"""kube-apiserver and etcd on loopback."""

import http.client
import json
import shutil
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..credentials import Credentials
from ..process import Process, free_port
from ..wait import PATIENCE
from .render import Manifest, run


class RejectedError(Exception):
    """The API server refused a request, or warned about it."""


class Api:
    def __init__(self, home: Path) -> None:
        self.credentials = Credentials(home)
        self.port = free_port()
        self.kubeconfig = home / "kubeconfig"
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.credentials.ca),
        }
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.credentials.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def request(self, method: str, path: str, body: Manifest | None = None) -> str:
        trust = ssl.create_default_context(cafile=self.credentials.ca)
        headers = {
            "Authorization": f"Bearer {self.credentials.token}",
            "Content-Type": "application/apply-patch+yaml",
        }
        link = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=PATIENCE, context=trust)
        with closing(link):
            link.request(method, path, json.dumps(body) if body else None, headers)
            answer = link.getresponse()
            text = answer.read().decode()
        if answer.status >= 300 or answer.headers["Warning"]:
            raise RejectedError(f"{path}: {answer.headers['Warning'] or text}")
        return text

    def apply(self, namespace: str | None, manifest: Manifest) -> Manifest:
        """Server-side apply, with unknown fields refused."""
        version = manifest["apiVersion"]
        group = f"/apis/{version}" if "/" in version else f"/api/{version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        plural = f"{manifest['kind'].lower()}s".replace("ys", "ies")
        path = f"{group}{scope}/{plural}/{manifest['metadata']['name']}"
        query = "fieldManager=test&fieldValidation=Strict"
        return dict(json.loads(self.request("PATCH", f"{path}?{query}", manifest)))

    def restricted_namespace(self, name: str) -> str:
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        core = {"apiVersion": "v1"}
        self.apply(None, core | {"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        # No controller runs that would make it.
        self.apply(name, core | {"kind": "ServiceAccount", "metadata": {"name": "default"}})
        return name

    def ready(self) -> bool:
        try:
            return self.request("GET", "/readyz") == "ok"
        except (OSError, RejectedError):
            return False


@contextmanager
def control_plane(home: Path) -> Iterator[Api]:
    api = Api(home)
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        "etcd",
        f"--data-dir={home}/etcd",
        "--unsafe-no-fsync",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
    ]
    (home / "users.csv").write_text(f"{api.credentials.token},test,1,system:masters\n")
    run("openssl", "genrsa", "-out", home / "accounts.key", "2048")
    server = [
        "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={api.port}",
        f"--tls-cert-file={api.credentials.cert}",
        f"--tls-private-key-file={api.credentials.key}",
        f"--token-auth-file={home}/users.csv",
        "--service-account-issuer=test",
        f"--service-account-key-file={home}/accounts.key",
        f"--service-account-signing-key-file={home}/accounts.key",
        "--service-cluster-ip-range=192.0.2.0/24",
    ]
    with Process(etcd, home / "etcd.log"), Process(server, home / "apiserver.log") as process:
        process.wait_for(api.ready, "the API server")
        yield api
    shutil.rmtree(home / "etcd")
