"""The OAUTHBEARER token in kafka-token-file, as in common/kafka/token.c. No message here quotes the token."""

import base64
import json
import os
import re
import time
from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

import confluent_kafka

from .._settings import MAX_SECRET_BYTES, Settings, read_text
from ..errors import ConfigError

EXTENSIONS_PROPERTY = "sasl.oauthbearer.extensions"
MAX_EXTENSIONS = 32
QUOTED_TOKEN_SIZE = 32  # librdkafka cuts a broker's long message, so only a token's start may show
RETRY_S = 0.05
# librdkafka asks again shortly before the stated end, and goes on using a token past it. So with this life,
# the file is read about once a second, whatever the token's own expiry is.
STATED_LIFE_S = 1.2
# How long a missing file or a refused token may last, since a new token takes a moment to reach each handle.
GRACE_S = 3.0


def read_token(path: str) -> str:
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe gives its text once, and then blocks
            raise ConfigError(f"{path} is not a regular file")
        token = read_text(path, MAX_SECRET_BYTES).strip(" \t\r\n")
        if not token:
            raise ConfigError(f"{path} is empty")
        if not re.fullmatch("[!-~]+", token):
            raise ConfigError(f"{path} must hold only the token, one word of ASCII")
    except ConfigError as error:
        raise ConfigError(f"kafka-token-file: {error}") from None
    return token


def expiry_of(token: str) -> datetime | None:
    """A JWT has three parts between dots, and the second is JSON in base64url."""
    try:
        _, payload, _ = token.split(".")
        return datetime.fromtimestamp(
            json.loads(base64.urlsafe_b64decode(f"{payload}=="))["exp"], timezone.utc
        )
    except (ValueError, TypeError, LookupError, OverflowError, OSError, RecursionError):
        return None


def _extensions_in(settings: Settings) -> dict[str, str]:
    """librdkafka applies this property only to the tokens that it fetches itself."""
    text = dict(item.split("=", 1) for item in settings.kafka_property).get(EXTENSIONS_PROPERTY, "")
    pairs = [pair.lstrip(" ") for pair in text.removesuffix(",").split(",")] if text else []
    if len(pairs) > MAX_EXTENSIONS or not all(re.fullmatch("(?!auth=)[A-Za-z]+=[ -~]*", at) for at in pairs):
        raise ConfigError(
            f"kafka-property: {EXTENSIONS_PROPERTY} takes up to {MAX_EXTENSIONS} pairs NAME=VALUE, "
            "with only letters in a name"
        )
    if pairs and [int(part) for part in re.findall(r"\d+", confluent_kafka.__version__)[:3]] < [1, 9, 2]:
        raise ConfigError(f"kafka-property: {EXTENSIONS_PROPERTY} needs confluent-kafka 1.9.2 or newer")
    return dict(pair.split("=", 1) for pair in pairs)


class TokenFile:
    """It always has a token, because confluent-kafka 1.7 never asks again once its callback has failed."""

    def __init__(self, path: str, settings: Settings) -> None:
        self._path = os.path.abspath(path)
        self._extensions = _extensions_in(settings)
        self._token = ""
        deadline = time.monotonic() + min(GRACE_S, settings.connect_timeout_ms / 1000)
        while not self._token:
            try:
                self._token = read_token(self._path)
            except ConfigError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_S)

    def supply(self, _config: str | None) -> tuple[Any, ...]:
        """A handle's `oauth_cb`. While the file has no token, the handle gets the last one."""
        with suppress(ConfigError):
            self._token = read_token(self._path)
        more = ("unknown", self._extensions) if self._extensions else ()
        return self._token, time.time() + STATED_LIFE_S, *more

    def explain_refusal(self, reason: str) -> str:
        """A broker's own reason is often just "invalid_token"."""
        try:
            token = read_token(self._path)
        except ConfigError as error:
            return str(error)
        expiry = expiry_of(token)
        if expiry and expiry.timestamp() <= time.time():
            return f"the token in {self._path} expired at {expiry:%Y-%m-%dT%H:%M:%S}.000Z"
        if token[:QUOTED_TOKEN_SIZE] in reason:
            reason = "its reason quotes the token"
        return f"it refuses the token in {self._path}: {reason}"
