"""A broker as a provider runs one: OAUTHBEARER over TLS, logins that lapse, and a policy for new topics."""

import base64
import json
import os
import subprocess
import time
from pathlib import Path
from unittest.mock import patch

from ..network.certificates import CertificateAuthority
from ..paths import ROOT
from ..system.ports import free_port
from .kafka_and_redis import KafkaServer

REAUTH_MS = 2000


def jwt(life_s: float) -> str:
    """An unsigned token, which only a broker for tests accepts."""
    parts = [{"alg": "none"}, {"sub": "tester", "exp": time.time() + life_s}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(at).encode()).decode().rstrip("=") + "." for at in parts
    )


class ManagedKafka(KafkaServer):
    """`address` needs no login, so that a test can watch the broker."""

    def __init__(self, folder: Path) -> None:
        self._files = folder
        self._authority = CertificateAuthority(folder, "localhost")
        keystore = folder / "keystore.pem"
        keystore.write_text((folder / "server.key").read_text() + (folder / "server.pem").read_text())
        jars = subprocess.check_output([ROOT / "compose/kafka/fetch"], text=True).strip()
        sources = [Path(__file__).with_name(f"{name}.java") for name in ("TokenValidator", "TopicPolicy")]
        compiler = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", f"{jars}/*"]
        subprocess.run([*compiler, "-d", folder, *sources], check=True)
        self._secure_port = free_port()
        listener = "listener.name.sasl_ssl.oauthbearer"
        login = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
        properties = [
            "sasl.enabled.mechanisms=OAUTHBEARER",
            f'{listener}.sasl.jaas.config={login} required unsecuredLoginStringClaim_sub="broker";',
            f"{listener}.sasl.server.callback.handler.class=TokenValidator",
            f"{listener}.connections.max.reauth.ms={REAUTH_MS}",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={keystore}",
            "create.topic.policy.class.name=TopicPolicy",
            f"test.policy.folder={folder}",
        ]
        with patch.dict(os.environ, KAFKA_PLUGINS=str(folder)):
            super().__init__(secure_port=self._secure_port, properties=properties)

    def flags(self, token_file: Path) -> dict[str, str]:
        return {
            "kafka": f"localhost:{self._secure_port}",
            "kafka_ca": str(self._authority.certificate),
            "kafka_token_file": str(token_file),
        }

    def set_policy(self, namespace: str, *rules: str) -> None:
        """TopicPolicy.java has the form of a rule."""
        (self._files / f"{namespace}.policy").write_text("\n".join(rules))
