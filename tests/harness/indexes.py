"""The pages of a Python index and of an npm registry, with packages made up on the spot."""

import base64
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path


def pip_pages(name: str, version: str, code: str, requires: Iterable[str] = ()) -> dict[str, bytes]:
    """Under /simple/. The package is one module, and a program of its name calls that module's main()."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    link = f"/files/{name}-{version}-py3-none-any.whl"
    return {f"/simple/{name}/": f'<!DOCTYPE html><a href="{link}">wheel</a>'.encode(), link: wheel.getvalue()}


def npm_pages(origin: str, name: str, code: str, fields: Mapping[str, object] = {}) -> dict[str, bytes]:
    """Under /npm/. The package is one file, and `fields` go into its package.json."""
    manifest = {"name": name, "version": "1.0.0", **fields}
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": code}.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    link = f"/npm/{name}/-/package.tgz"
    digest = base64.b64encode(hashlib.sha512(tarball.getvalue()).digest()).decode()
    release = {**manifest, "dist": {"tarball": origin + link, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    return {f"/npm/{name.replace('/', '%2f')}": json.dumps(listing).encode(), link: tarball.getvalue()}


class Authority:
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
