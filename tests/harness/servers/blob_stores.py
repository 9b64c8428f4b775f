"""The two blob stores: a folder, and a bucket of a real S3 server."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import uuid
from abc import ABC, abstractmethod
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..paths import program
from ..system.ports import free_port
from ..system.process import Process
from ..waiting import TIMEOUT, wait_until

BUCKET = "sandq"
ACCESS_KEY, SECRET_KEY = "tester", "a/secret+with:signs"
REGION = "eu-test-1"


def _allowing(**statement: object) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]}


TOKEN_SERVICE = {
    "sts": {"tokenDuration": "1h", "maxSessionLength": "12h", "issuer": "tests", "signingKey": "a2V5" * 16},
    "policy": {"defaultEffect": "Deny"},
    "policies": [{"name": "all", "document": _allowing(Action=["s3:*"], Resource=["*"])}],
    "roles": [
        {
            "roleName": "worker",
            "roleArn": "arn:aws:iam::role/worker",
            "attachedPolicies": ["all"],
            "trustPolicy": _allowing(Principal="*", Action=["sts:AssumeRole"]),
        }
    ],
}


class S3Server:
    """SeaweedFS, on loopback. It checks every signature, since it has an identity and no anonymous one."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="sandq-test-s3-"))
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self._folder / "iam.json").write_text(json.dumps(TOKEN_SERVICE))
        self._has_bucket = False
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        options = {
            "ip": "127.0.0.1",
            "dir": self._folder,
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.minFreeSpace": 0,
            "filer.localSocket": self._folder / "filer.sock",
            "s3.localSocket": self._folder / "s3.sock",
            "s3.config": self._folder / "s3.json",
            "s3.iam.config": self._folder / "iam.json",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            **{f"{part}.port": free_port() for part in ("master", "volume", "filer")},
            **{f"{part}.port.grpc": free_port() for part in ("master", "volume", "filer", "s3")},
        }
        words = [f"-{name}={value}" for name, value in options.items()]
        command = [program("seaweedfs"), "-logtostderr", "server", "-s3", *words]
        self.process = Process(command, self._folder / "weed.log")
        try:
            wait_until(self._takes_objects, "SeaweedFS", 2 * TIMEOUT)
        except BaseException:
            self.close()
            raise

    def request(self, method: str, path: str, body: bytes = b"") -> bytes:
        """Raises CalledProcessError unless it succeeds."""
        command = ["curl", "--silent", "--fail", "--noproxy", "*", "--max-time", str(TIMEOUT), "-X", method]
        command += ["--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"]
        command += ["--header", f"x-amz-content-sha256: {sha256(body).hexdigest()}"]
        if body:
            command += ["--header", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        return subprocess.check_output([*command, f"{self.endpoint}/{BUCKET}{path}"], input=body)

    def temporary_credentials(self) -> dict[str, Any]:
        """New keys with a session token from the server's STS, as a credential_process would print them."""
        form = "Action=AssumeRole&Version=2011-06-15&RoleArn=arn:aws:iam::role/worker&RoleSessionName=test"
        command = ["curl", "--silent", "--fail-with-body", "--noproxy", "*", "--max-time", str(TIMEOUT)]
        command += ["--aws-sigv4", f"aws:amz:{REGION}:sts", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"]
        answer = subprocess.check_output([*command, "--data", form, f"{self.endpoint}/"], text=True)
        found = re.findall("<(AccessKeyId|SecretAccessKey|SessionToken|Expiration)>([^<]*)", answer)
        return {"Version": 1, **dict(found)}

    def close(self) -> None:
        self.process.kill()
        shutil.rmtree(self._folder)

    def _takes_objects(self) -> bool:
        self.process.assert_alive()
        try:
            if not self._has_bucket:
                self.request("PUT", "")
                self._has_bucket = True
            self.request("PUT", "/ready", b"yes")
        except subprocess.CalledProcessError:
            return False
        return True


class BlobStore(ABC):
    """An empty store. `flags` make a worker use it, and the methods reach it without a worker."""

    flags: dict[str, Any]

    @abstractmethod
    def keys(self) -> list[str]:
        """The keys of all its objects, sorted."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Makes or replaces an object."""

    @abstractmethod
    def close(self) -> None:
        """Deletes what it holds."""


class FolderStore(BlobStore):
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="sandq-test-blobs-"))
        self.folder.chmod(0o777)  # A rootless worker must be able to write here.
        self.flags = {"blobs": f"file://{self.folder}"}

    def keys(self) -> list[str]:
        paths = [Path(parent, name) for parent, _, names in os.walk(self.folder) for name in names]
        return sorted(str(path.relative_to(self.folder)) for path in paths)

    def write(self, key: str, content: bytes) -> None:
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        draft = self.folder / "draft"
        draft.write_bytes(content)
        draft.rename(self.folder / key)

    def close(self) -> None:
        shutil.rmtree(self.folder)


class BucketStore(BlobStore):
    def __init__(self, server: S3Server) -> None:
        self.server = server
        self.prefix = uuid.uuid4().hex
        self.flags = {
            "blobs": f"s3://{BUCKET}/{self.prefix}",
            "s3_endpoint": server.endpoint,
            "s3_region": REGION,
            "s3_access_key": ACCESS_KEY,
            "s3_secret_key": SECRET_KEY,
        }

    def keys(self) -> list[str]:
        page = self.server.request("GET", f"/?list-type=2&max-keys=10000&prefix={self.prefix}%2F").decode()
        return sorted(re.findall(rf"<Key>{self.prefix}/([^<]*[^/])</Key>", page))

    def write(self, key: str, content: bytes) -> None:
        self.server.request("PUT", f"/{self.prefix}/{key}", content)

    def close(self) -> None:
        """Does nothing, since the objects are deleted with the server."""
