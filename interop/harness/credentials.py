"""A token, and a certificate for 127.0.0.1 or other names from a CA made for the run."""

import secrets
import subprocess
from pathlib import Path


class Credentials:
    def __init__(self, home: Path, names: str = "IP:127.0.0.1") -> None:
        self.token = secrets.token_urlsafe()
        self.token_file = home / "token"
        self.token_file.write_text(f"{self.token}\n")
        self.ca, ca_key = _certify(home, "ca", "-addext", "keyUsage=critical,keyCertSign")
        self.cert, self.key = _certify(
            home,
            "server",
            *("-CA", self.ca, "-CAkey", ca_key),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", f"subjectAltName={names}"),
        )


def _certify(home: Path, name: str, *flags: str | Path) -> tuple[Path, Path]:
    # HAProxy looks for the key of FILE in FILE.key.
    cert, key = home / f"{name}.crt", home / f"{name}.crt.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subprocess.run(
        [*request.split(), "-subj", f"/CN={name}", "-out", cert, "-keyout", key, *flags],
        capture_output=True,
        check=True,
    )
    return cert, key
