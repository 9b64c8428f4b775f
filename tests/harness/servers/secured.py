"""A broker with SASL, mutual TLS and ACLs, and a Redis user, with only what the manual grants."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..network.certificates import CertificateAuthority
from ..paths import ROOT
from ..system.ports import free_port
from .kafka_and_redis import KafkaServer

PAGE = ROOT / "docs/reference/operations.md"
USERS = ("dispatcher", "worker", "client")

# The Python client of Debian 12 cannot make ACLs, and Kafka's tools are in no jar that the broker needs.
GRANT = Path(__file__).with_name("Grant.java")


def password_of(user: str) -> str:
    return f"{user}'s p@ss"


def documented_acls(namespace: str) -> Iterator[str]:
    rows = re.findall(r"^\| (\w+) \| (\w+) \| (topic|group) \| (.*) \|$", PAGE.read_text(), re.MULTILINE)
    for who, operation, kind, names in rows:
        for name in re.findall(r"`NS(.*?)`", names):
            pattern = "PREFIXED" if name.endswith("*") else "LITERAL"
            for user in USERS if who == "each" else [who]:
                yield f"{user} {operation.upper()} {kind.upper()} {pattern} {namespace}{name.rstrip('*')}"


def documented_redis_user(namespace: str, password: str) -> list[str]:
    (command,) = re.findall(r"^ACL SETUSER.*?(?=```)", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    return [re.sub(r"\bNS\b", namespace, word).replace("PASSWORD", password) for word in command.split()]


class SecuredKafka(KafkaServer):
    """`address` needs no login, so that a test can set the broker up and watch it."""

    def __init__(self, folder: Path) -> None:
        self.authority = CertificateAuthority(folder, "localhost")
        self._key, self._certificate = folder / "server.key", folder / "server.pem"
        keystore = folder / "keystore.pem"
        keystore.write_text(self._key.read_text() + self._certificate.read_text())
        port = free_port()
        self.secure_address = f"localhost:{port}"
        users = " ".join(f'user_{user}="{password_of(user)}"' for user in USERS)
        login = "org.apache.kafka.common.security.plain.PlainLoginModule"
        super().__init__(
            secure_port=port,
            properties=[
                "sasl.enabled.mechanisms=PLAIN",
                f"listener.name.sasl_ssl.plain.sasl.jaas.config={login} required {users};",
                "ssl.keystore.type=PEM",
                f"ssl.keystore.location={keystore}",
                "listener.name.sasl_ssl.ssl.client.auth=required",
                "ssl.truststore.type=PEM",
                f"ssl.truststore.location={self.authority.certificate}",
                "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users=User:ANONYMOUS",
            ],
        )

    def grant(self, namespace: str) -> None:
        jars = subprocess.check_output([ROOT / "compose/kafka/fetch"], text=True).strip()
        command = ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{jars}/*", str(GRANT), self.address]
        subprocess.run([*command, *documented_acls(namespace)], check=True, capture_output=True)

    def flags(self, user: str) -> dict[str, str]:
        return {
            "kafka": self.secure_address,
            "kafka_protocol": "sasl_ssl",
            "kafka_ca": str(self.authority.certificate),
            "kafka_cert": str(self._certificate),  # The broker accepts any certificate from its authority.
            "kafka_key": str(self._key),
            "kafka_user": user,
            "kafka_password": password_of(user),
        }
