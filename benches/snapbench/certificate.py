"""The certificate and the cipher that both servers use in the TLS rows."""

import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .process import run

CIPHER = "TLS_AES_128_GCM_SHA256"
"""A TLS 1.3 suite, so it fixes the version too."""


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path

    @cached_property
    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.chain)


def self_signed(directory: Path, address: str) -> Certificate:
    made = Certificate(directory / "cert.pem", directory / "key.pem")
    curve = ["-pkeyopt", "ec_paramgen_curve:P-256"]
    run(["openssl", "genpkey", "-algorithm", "EC", *curve, "-out", made.key])
    names = ["-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{address}"]
    run(["openssl", "req", "-x509", "-key", made.key, *names, "-out", made.chain])
    return made
