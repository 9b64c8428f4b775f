"""Certificates from an authority that only a test trusts."""

import ssl
import subprocess
from pathlib import Path


class CertificateAuthority:
    """A certificate authority that nobody trusts, and a server's certificate from it."""

    def __init__(self, folder: Path, host: str) -> None:
        self.certificate, self.key = folder / "ca.pem", folder / "ca.key"
        request = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        for options in [
            "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
            f"-subj /CN={host} -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
            f" -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE",
        ]:
            subprocess.run(f"{request} {options}".split(), cwd=folder, check=True, capture_output=True)
        self.server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server_tls.load_cert_chain(folder / "server.pem", folder / "server.key")


def make_certificates(folder: Path) -> None:
    """A new authority, ca.pem, and from it cert.pem and key.pem for a client, server-*.pem for 127.0.0.1."""

    def issue(prefix: str, subject: str, *words: str) -> None:
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-noenc",
            "-keyout",
            f"{prefix}key.pem",
        ]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={subject}", *key, *words]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)

    folder.mkdir(exist_ok=True)
    signed = ["-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca-", "sandq tests", "-out", "ca.pem")
    issue("", "client", "-out", "cert.pem", *signed)
    issue(
        "server-", "127.0.0.1", "-out", "server-cert.pem", *signed, "-addext", "subjectAltName=IP:127.0.0.1"
    )
