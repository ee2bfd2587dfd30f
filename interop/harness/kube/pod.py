"""What a kubelet does for one pod, with the counter as its application."""

import base64
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..cluster import Cluster
from ..node import Node, Options, RefusedError
from ..process import Process
from ..snapgate import outcome
from ..wait import PATIENCE
from .container import Image, command, environment, expand
from .network import Network
from .render import Manifest, Variant, of_kind, pod_of, run


class InitError(Exception):
    """An init container failed, so the application was not started."""


class Pod(Node):
    """Keeps its address and its claimed volume, `dir`, when it is made anew."""

    def __init__(self, owner: "StatefulSet", ordinal: int) -> None:
        super().__init__(owner.home / f"pod{ordinal}", owner.version, Options())
        self.owner = owner
        self.ordinal = ordinal
        self.containers: dict[str, Process] = {}
        self.volumes: dict[str, Path] = {}
        self.seeds: list[dict[str, Any]] = []
        self.seed_connections = 0
        self.sandbox, self.ip = owner.network.attach()
        services = of_kind(owner.manifests, "Service")
        owner.network.publish(self.manifest, self.ip, services, owner.variant.namespace)
        self.address = self.flag("app", "address")
        self.control_port = int(self.flag("app", "control-port"))
        self.wipe()

    @property
    def manifest(self) -> Manifest:
        pod = pod_of(self.owner.manifests, self.ordinal)
        pod["metadata"]["namespace"] = self.owner.variant.namespace
        pod["status"] = {"podIP": self.ip}
        return pod

    @property
    def seed(self) -> dict[str, Any]:
        """What the last init container to run reported, whether it failed or not."""
        return self.seeds[-1]

    def container(self, name: str) -> Manifest:
        return dict(next(c for c in self.manifest["spec"]["containers"] if c["name"] == name))

    def flag(self, container: str, name: str) -> str:
        spec, prefix = self.container(container), f"--{name}="
        (value,) = (arg.removeprefix(prefix) for arg in spec["args"] if arg.startswith(prefix))
        return expand(value, environment(spec, self.manifest))

    def wipe(self) -> None:
        """A new claim: an ext4 filesystem that the kubelet has opened to the fsGroup."""
        assert not self.running
        self._directory(self.dir)
        self._directory(self.dir / "lost+found")

    def launch(self, peers: Sequence[Node] = ()) -> None:
        """The manifest names the peers."""
        spec = self.manifest["spec"]
        self.volumes = {volume["name"]: self._volume(volume) for volume in spec["volumes"]}
        before = self.sandbox.connections_opened()
        self.seeds = []
        for container in spec["initContainers"]:
            self._seed(container)
        self.seed_connections = self.sandbox.connections_opened() - before
        # The gateway first, to show that it needs nothing that the application makes.
        self.containers["snapgate"] = self._run(self.container("snapgate"))
        self.probe("snapgate", "livenessProbe")
        self._process = self.containers["app"] = self._run(self.container("app"))

    def run_to_end(self, container: Manifest) -> str:
        with self._run(container) as init:
            if init.finish() != 0:
                raise InitError(f"{container['name']}: {init.output()}")
            return init.output()

    def probe(self, name: str, kind: str) -> None:
        """Wait for a probe to pass. Like the kubelet's, it comes from outside and trusts anyone."""
        spec = self.container(name)
        action = spec[kind].get("httpGet") or spec[kind]["tcpSocket"]
        (port,) = (p["containerPort"] for p in spec["ports"] if p["name"] == action["port"])
        if "httpGet" in spec[kind]:
            url = f"{action.get('scheme', 'HTTP')}://{self.ip}:{port}{action['path']}"
            check = ["curl", "-q", "--noproxy", "*", "--fail", "--insecure", url]
        else:
            check = ["bash", "-c", f": </dev/tcp/{self.ip}/{port}"]

        def passes() -> bool:
            try:
                run(*self.owner.kubelet.enter, *check)
            except ChildProcessError:
                return False
            return True

        self.containers[name].wait_for(passes, f"the {kind} of {name}")

    def terminate(self) -> dict[str, int]:
        """Delete the pod, and return its containers' exit statuses."""
        grace = self.manifest["spec"].get("terminationGracePeriodSeconds", 30)
        for process in self.containers.values():
            process.child.terminate()
        return {name: process.child.wait(grace) for name, process in self.containers.items()}

    def snapshot(self) -> int:
        self._request("POST", "/snapshot")
        return max(int(path.name.split("_")[1]) for path in self.dir.rglob("snapshot_*"))

    def close(self) -> None:
        for process in self.containers.values():
            process.kill()
        for bulky in (self.dir, self.home / "volumes"):
            shutil.rmtree(bulky, ignore_errors=True)

    def _seed(self, container: Manifest) -> None:
        with self._run(container) as init:
            status, output = init.finish(), init.output()
        assert "{" in output, output
        report, _ = json.JSONDecoder().raw_decode(output[output.index("{") :])
        self.seeds.append(outcome(report))
        if status != 0:
            raise InitError(f"{container['name']}: {output}")

    def _run(self, container: Manifest) -> Process:
        name, image = container["name"], Image(container["image"], self.version)
        hosts, root = self.owner.network.hosts, self.home / "roots" / name
        words = command(self.manifest, container, image, self.volumes, hosts, root)
        return Process([*self.sandbox.enter, *words], self.home / f"{name}.log")

    def _volume(self, volume: Manifest) -> Path:
        if "persistentVolumeClaim" in volume:
            return self.dir
        path = self._directory(self.home / "volumes" / volume["name"])
        if secret := volume.get("secret"):
            for key, value in self.owner.secrets[secret["secretName"]].items():
                (path / key).write_bytes(base64.b64decode(value))
                (path / key).chmod(secret.get("defaultMode", 0o644))
        return path

    def _directory(self, path: Path) -> Path:
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        os.chown(path, 0, self.manifest["spec"]["securityContext"]["fsGroup"])
        path.chmod(0o2770)
        return path

    def _request(
        self, method: str, path: str, body: str | None = None, seconds: float = PATIENCE
    ) -> str:
        """The control port is on the pod's own loopback."""
        curl = ["curl", "-q", "-sS", "--noproxy", "*", f"-m{seconds}", "-w%{http_code}"]
        curl += ["-X", method, *(["-d", body] if body else [])]
        try:
            text = run(*self.sandbox.enter, *curl, f"http://127.0.0.1:{self.control_port}{path}")
        except ChildProcessError as error:
            raise ConnectionError(str(error)) from error
        if not text.endswith("200"):
            raise RefusedError(f"{self} {path}: {text}")
        return text.removesuffix("200")


class StatefulSet(Cluster):
    """A cluster whose nodes are the pods of rendered manifests."""

    def __init__(self, variant: Variant, version: str) -> None:
        super().__init__(variant.home, version)
        self.variant = variant
        self.manifests = variant.render()
        secrets = of_kind(self.manifests, "Secret")
        self.secrets = {secret["metadata"]["name"]: secret["data"] for secret in secrets}
        self.network = Network(self.home)
        self.kubelet, _ = self.network.attach()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.network.close()

    def new_node(self) -> Pod:
        pod = Pod(self, len(self.nodes))
        self.nodes.append(pod)
        return pod
