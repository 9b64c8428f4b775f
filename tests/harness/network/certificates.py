"""Certificates from an authority that only a test trusts."""

import ssl
import subprocess
from pathlib import Path


class CertificateAuthority:
    """Writes its own ca.pem and ca.key into the folder, and server.pem and server.key for `host`."""

    def __init__(self, folder: Path, host: str) -> None:
        self._folder = folder
        self.certificate, self.key = folder / "ca.pem", folder / "ca.key"
        self._request("-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign")
        self.issue(host, "server.pem", "server.key")
        self.server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server_tls.load_cert_chain(folder / "server.pem", folder / "server.key")

    def issue(self, host: str, certificate: str, key: str) -> None:
        """Writes a certificate for a name or an IPv4 address, and its key, to these files of the folder."""
        kind = "IP" if host[0].isdigit() else "DNS"
        self._request(
            f"-subj /CN={host} -keyout {key} -out {certificate} -CA ca.pem -CAkey ca.key"
            f" -addext subjectAltName={kind}:{host} -addext basicConstraints=CA:FALSE"
        )

    def _request(self, options: str) -> None:
        command = f"openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {options}"
        subprocess.run(command.split(), cwd=self._folder, check=True, capture_output=True)
