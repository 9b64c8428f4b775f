"""The properties of librdkafka, as in common/kafka/kafka.c."""

import errno
import os
import re
from typing import Any

from .._settings import Settings
from ..errors import ConfigError
from .token import EXTENSIONS_PROPERTY

RECORD_OVERHEAD_BYTES = 16384  # a job's key and headers are not part of its size
FETCH_WAIT_MS = 25  # partitions that miss the first fetch wait until it returns
LINGER_BYTES = 256 << 10


def _check_tls_files(settings: Settings) -> None:
    """librdkafka would give neither the file's name nor the reason."""
    files = {
        "kafka-ca": settings.kafka_ca,
        "kafka-cert": settings.kafka_cert,
        "kafka-key": settings.kafka_key,
    }
    for name, path in files.items():
        if path and not os.access(path, os.R_OK):
            reason = os.strerror(errno.EACCES if os.access(path, os.F_OK) else errno.ENOENT)
            raise ConfigError(f"{name}: cannot read {path}: {reason}")


def _security_properties(settings: Settings) -> dict[str, Any]:
    protocol = settings.kafka_protocol
    has_tls, has_sasl = protocol.endswith("ssl"), protocol.startswith("sasl")
    if not has_tls and (settings.kafka_ca or settings.kafka_cert):
        raise ConfigError(f"kafka-protocol is {protocol}, so the certificate that is set would not be used")
    if not has_sasl and (settings.kafka_user or settings.kafka_password):
        raise ConfigError(
            f"kafka-protocol is {protocol}, so the user or password that is set would not be used"
        )
    _check_tls_files(settings)
    return {
        "security.protocol": protocol,
        "sasl.mechanism": settings.kafka_mechanism if has_sasl else None,
        "sasl.username": settings.kafka_user,
        "sasl.password": settings.kafka_password,
        "ssl.ca.location": settings.kafka_ca,
        "ssl.certificate.location": settings.kafka_cert,
        "ssl.key.location": settings.kafka_key,
        "ssl.endpoint.identification.algorithm": "https" if has_tls else None,  # off before librdkafka 2.0
    }


def _check_token_source(settings: Settings, chosen: dict[str, Any]) -> None:
    """This looks at the properties, because one of the user's may have overridden a setting."""
    has_sasl = chosen["security.protocol"].lower().startswith("sasl")
    has_mechanism = chosen.get("sasl.mechanisms", chosen["sasl.mechanism"]) == "OAUTHBEARER"
    makes_tokens = chosen.get("enable.sasl.oauthbearer.unsecure.jwt", "").lower() in ("true", "t", "1")
    has_other_source = makes_tokens or chosen.get("sasl.oauthbearer.method", "").lower() == "oidc"
    if not settings.kafka_token_file:
        if has_sasl and has_mechanism and not has_other_source and "plugin.library.paths" not in chosen:
            raise ConfigError("the mechanism OAUTHBEARER needs kafka-token-file")
    elif not has_sasl:
        raise ConfigError("kafka-token-file needs the kafka-protocol sasl_ssl or sasl_plaintext")
    elif not has_mechanism:
        raise ConfigError("kafka-token-file needs the kafka-mechanism OAUTHBEARER")
    elif settings.kafka_user or settings.kafka_password:
        raise ConfigError("kafka-token-file cannot be used with kafka-user or kafka-password")
    elif has_other_source:
        raise ConfigError(
            "kafka-token-file cannot be used with a kafka-property that gets tokens in another way"
        )


def common_properties(settings: Settings, own: dict[str, Any]) -> dict[str, Any]:
    chosen = {
        "bootstrap.servers": settings.kafka,
        "client.id": "sandq",
        "log_level": 0,
        "socket.nagle.disable": True,
        "socket.keepalive.enable": True,
        "reconnect.backoff.max.ms": 1000,
        "allow.auto.create.topics": False,
        "message.max.bytes": settings.max_record_bytes + RECORD_OVERHEAD_BYTES,
        **_security_properties(settings),
        **own,
    }
    for item in settings.kafka_property:
        name, _, value = item.partition("=")
        chosen[name] = value
    _check_token_source(settings, chosen)
    if settings.kafka_token_file:
        # TokenFile applies this property, and a librdkafka without OIDC refuses it.
        chosen.pop(EXTENSIONS_PROPERTY, None)
    for name, value in chosen.items():
        if re.search("[\ud800-\udfff]", f"{name}{value}"):
            raise ConfigError(f"Kafka's {name!r} is not UTF-8, and confluent-kafka takes nothing else")
    return {name: value for name, value in chosen.items() if value is not None}


def producer_properties(settings: Settings) -> dict[str, Any]:
    own = {
        "enable.idempotence": True,
        "linger.ms": 0,
        "sticky.partitioning.linger.ms": 0,
        "message.timeout.ms": 0,
        "batch.size": 65536,  # Kafka refuses a record batch whole, so a large job must travel alone
    }
    return common_properties(settings, own)


def consumer_properties(settings: Settings) -> dict[str, Any]:
    own = {
        "group.id": f"{settings.namespace}.clients",  # required, though it is never joined or committed to
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",
        "queued.max.messages.kbytes": 16384,
        "fetch.error.backoff.ms": 100,
        "fetch.wait.max.ms": settings.result_linger_ms or FETCH_WAIT_MS,
        "fetch.min.bytes": LINGER_BYTES if settings.result_linger_ms else 1,
    }
    return common_properties(settings, own)
