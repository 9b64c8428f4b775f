"""The pages of a Python index and of an npm registry, with packages that the tests make up."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from collections.abc import Iterable, Mapping


def wheel(name: str, version: str, files: Mapping[str, str], requires: Iterable[str] = ()) -> bytes:
    """The wheel installs a program of its own name, which calls main() in the module of that name."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    files = {
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return content.getvalue()


def tarball(folder: str, files: Mapping[str, str]) -> bytes:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return content.getvalue()


def pip_pages(
    name: str, version: str, code: str | Mapping[str, str], requires: Iterable[str] = ()
) -> dict[str, bytes]:
    """A package's pages under /simple/. `code` is the package's one module, or its files by path."""
    content = wheel(name, version, {f"{name}.py": code} if isinstance(code, str) else code, requires)
    link = f"/files/{name}-{version}-py3-none-any.whl"
    return {f"/simple/{name}/": f'<!DOCTYPE html><a href="{link}">wheel</a>'.encode(), link: content}


def npm_pages(origin: str, name: str, code: str, fields: Mapping[str, object] = {}) -> dict[str, bytes]:
    """A package's pages under /npm/. It has one file, and `fields` go into its package.json."""
    manifest = {"name": name, "version": "1.0.0", **fields}
    version = manifest["version"]
    content = tarball("package", {"package.json": json.dumps(manifest), "index.js": code})
    link = f"/npm/{name}/-/{version}/package.tgz"
    digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
    release = {**manifest, "dist": {"tarball": origin + link, "integrity": f"sha512-{digest}"}}
    listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: release}}
    return {f"/npm/{name.replace('/', '%2f')}": json.dumps(listing).encode(), link: content}


def join_pages(*releases: Mapping[str, bytes]) -> dict[str, bytes]:
    """Merges releases into one index. The last release of an npm package becomes its latest."""
    pages: dict[str, bytes] = {}
    for path, content in (page for release in releases for page in release.items()):
        if path in pages and path.startswith("/npm/"):
            listing = json.loads(content)
            listing["versions"].update(json.loads(pages[path])["versions"])
            pages[path] = json.dumps(listing).encode()
        else:
            pages[path] = pages.get(path, b"") + content
    return pages
