"""Reads the client's settings (see common/config/table.c) from arguments, variables and a file."""

import gzip
import io
import json
import os
import re
import string
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from ._setting_names import DAEMON_LISTS, DAEMON_SECRETS, DAEMON_VALUES
from .errors import ConfigError

SECRETS = ("kafka_password", "kafka_property")
QUOTED = re.compile(r"""(?:"([^"]*)"|'([^']*)')\s*(?:#.*)?""", re.ASCII)
MAX_FILE_BYTES = 1 << 20
MAX_SECRET_BYTES = 65536
MAX_LIST_ITEMS = 1024
MIN_MISSPELT_SIZE = 5  # a shorter name is one edit away from too many words


def _text(value: str) -> str:
    if not value:
        raise ValueError("must not be empty")
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", value):
        raise ValueError(
            "must be 1 to 100 letters, digits, '.', '_' or '-', and start with a letter or a digit"
        )
    return value


def _number(least: int, most: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not re.fullmatch(r"\s*[+-]?[0-9]+", value, re.ASCII) or not least <= int(value) <= most:
            raise ValueError(f"'{value}' is not a whole number from {least} to {most}")
        return int(value)

    return parse


def _choice(*words: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if value.lower() not in words:
            raise ValueError(f"'{value}' is not one of {', '.join(words)}")
        return value.lower()

    return parse


def _switch(value: str) -> bool:
    on = ("true", "yes", "on", "1")
    return _choice(*on, "false", "no", "off", "0")(value) in on


def _properties(value: str) -> tuple[str, ...]:
    items = tuple(item.strip(" \t").replace("\\,", ",") for item in re.split(r"(?<!\\),", value))
    if not all("=" in item[1:] for item in items):
        raise ValueError("each item must be NAME=VALUE")
    return items


def _row(parse: Callable[[str], object], default: object = None) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True, repr=False)
class Settings:
    config: str | None = _row(_text)
    kafka: str = _row(_text, "127.0.0.1:9092")
    namespace: str = _row(_name, "sandq")
    create_topics: bool = _row(_switch, True)
    partitions: int = _row(_number(1, 1024), 4)
    replication_factor: int = _row(_number(0, 32), 0)
    max_record_bytes: int = _row(_number(256 << 10, 64 << 20), 1_000_000)
    result_linger_ms: int = _row(_number(0, 1000), 0)
    connect_timeout_ms: int = _row(_number(100, 86_400_000), 15_000)
    kafka_protocol: str = _row(_choice("plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), "plaintext")
    kafka_mechanism: str = _row(_text, "PLAIN")
    kafka_user: str | None = _row(_text)
    kafka_password: str | None = _row(_text)
    kafka_token_file: str | None = _row(_text)
    kafka_ca: str | None = _row(_text)
    kafka_cert: str | None = _row(_text)
    kafka_key: str | None = _row(_text)
    kafka_property: tuple[str, ...] = _row(_properties, ())


PARSERS = {row.name: row.metadata["parse"] for row in fields(Settings)}
NAMES = [*PARSERS, *(f"{name}_file" for name in SECRETS)]
DAEMON_NAMES = [*DAEMON_VALUES, *DAEMON_LISTS, *DAEMON_SECRETS, *(f"{name}_file" for name in DAEMON_SECRETS)]
LISTS = ("kafka_property", *DAEMON_LISTS)

# A setting's name, its value as text, and where that was written.
Entry = tuple[str, str, str]


def load_settings(arguments: Mapping[str, object]) -> Settings:
    values = _parse(_argument_entries(arguments), {})
    values |= _parse(_variable_entries(), values)
    if "config" in values:
        values |= _parse(_file_entries(values["config"]), values)
    if "kafka_token_file" in values:
        values = {"kafka_protocol": "sasl_ssl", "kafka_mechanism": "OAUTHBEARER"} | values
    return Settings(**values)


def as_texts(value: object) -> list[str]:
    """An argument as a flag's values: none for None, and one for each item of a list or a mapping."""
    if isinstance(value, Mapping):
        value = [f"{name}={_as_text(item)}" for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [_as_text(item).replace(",", "\\,") for item in value]
    return [] if value is None else [_as_text(value)]


def check_name(name: str, known: Iterable[str], where: str = "") -> None:
    known = list(known)
    if name not in known:
        nearest = get_close_matches(name, known, 1, 0)[0]
        raise ConfigError(f"{where}unknown setting '{name}'; did you mean '{nearest}'?")


def _as_text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _setting_of(name: str) -> str:
    """The setting that a name gives. A secret has a second name, for the file that holds it."""
    secret = name.removesuffix("_file")
    return secret if secret in (*SECRETS, *DAEMON_SECRETS) else name


def _parse(entries: Iterator[Entry], stronger: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given, text, where in entries:
        name = _setting_of(given)
        if name in stronger:
            continue
        try:
            if "\0" in text:
                raise ValueError("must not hold a NUL character")
            value = PARSERS[name](text if name == given else _read_secret(text))
        except ValueError as error:
            raise ConfigError(f"{where}: {error}") from None
        if name in values and name not in LISTS:
            raise ConfigError(f"{where}: it is set twice")
        values[name] = values[name] + value if name in values else value
        if name in LISTS and len(values[name]) > MAX_LIST_ITEMS:
            raise ConfigError(f"{where}: has more than {MAX_LIST_ITEMS} items")
    return values


def _argument_entries(arguments: Mapping[str, object]) -> Iterator[Entry]:
    for name, value in arguments.items():
        check_name(name, NAMES)
        texts = as_texts(value)
        if not texts and value is not None and name not in LISTS:
            raise ConfigError(f"{name}: must not be empty")
        for text in texts:
            yield name, text, name


def _variable_of(name: str) -> str:
    return f"SANDQ_{name.upper()}"


def _is_within_one_edit(a: str, b: str) -> bool:
    """An edit adds, drops or changes a character, or swaps two neighbours."""
    same = len(os.path.commonprefix([a, b]))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[:2][::-1] and a[2:] == b[2:])


def _check_variables() -> None:
    """Other software has SANDQ_* variables too, so only a name one edit from a setting is an error."""
    known = set(map(_variable_of, NAMES + DAEMON_NAMES))
    for variable, text in os.environ.items():
        if not text or not variable.startswith("SANDQ_") or variable in known:
            continue
        for meant in (_variable_of(name) for name in NAMES if len(name) >= MIN_MISSPELT_SIZE):
            if _is_within_one_edit(variable.upper().replace("-", "_"), meant):
                raise ConfigError(f"unknown variable '{variable}'; did you mean '{meant}'?")


def _variable_entries() -> Iterator[Entry]:
    _check_variables()
    given = {name: text for name in NAMES if (text := os.environ.get(_variable_of(name)))}
    for name, text in given.items():
        if _setting_of(name) == name or _setting_of(name) not in given:
            yield name, text, _variable_of(name)


def _file_entries(path: str) -> Iterator[Entry]:
    """The daemons' settings are skipped, so that one file can serve every program."""
    seen = set()
    for number, line in enumerate(re.split(r"\r\n?|\n", read_text(path, MAX_FILE_BYTES)), 1):
        if line.strip(string.whitespace)[:1] in ("", "#"):
            continue
        where = f"{path}: line {number}: "
        key, equals, text = (part.strip(string.whitespace) for part in line.partition("="))
        quoted = QUOTED.fullmatch(text)
        if not equals or (text[:1] in ("'", '"') and not quoted):
            raise ConfigError(f"{where}expected `name = value`")
        name = key.lower().replace("-", "_")
        check_name(name, NAMES + DAEMON_NAMES, where)
        setting = _setting_of(name)
        if setting in seen and setting not in LISTS:
            raise ConfigError(f"{where}{key} is set twice")
        seen.add(setting)
        unquoted = re.sub(r"(^|[ \t])#.*", "", text).strip(string.whitespace)
        if not quoted and unquoted != unquoted.strip("\u00a0"):
            raise ConfigError(f"{where}the value starts or ends with a no-break space (U+00A0)")
        if name in NAMES:
            yield name, quoted[1] or quoted[2] or "" if quoted else unquoted, where + key


def _read_bytes(path: str, most: int) -> bytes:
    try:
        with open(path, "rb") as file:
            saved = file.read(most + 1)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    if len(saved) > most:
        raise ConfigError(f"{path} is larger than {most} bytes")
    return saved


def _read_secret(path: str) -> str:
    secret = _read_bytes(path, MAX_SECRET_BYTES)
    if b"\0" in secret:
        raise ConfigError(f"{path} holds a NUL byte, which a secret cannot; save it as UTF-8")
    return secret.rstrip(b"\r\n").decode(errors="surrogateescape")


def _decompress(saved: bytes) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(saved)) as file:
        try:
            return file.read(MAX_FILE_BYTES + 1)
        except gzip.BadGzipFile:
            if file.mtime is None:  # no gzip header was found
                return saved
            raise


def read_text(path: str, most: int) -> str:
    try:
        saved = _decompress(_read_bytes(path, most))
        if len(saved) > most:
            raise ConfigError(f"cannot read {path}: its text is larger than {most} bytes")
        encoding = json.detect_encoding(saved)
        if encoding.endswith(("-le", "-be")):  # The file has no byte-order mark, and `sandq` does not guess.
            encoding = "utf-8"
        text = saved.decode(encoding, errors="surrogateescape")
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    if "\0" in text:
        raise ConfigError(f"{path}: it is not text: it holds a NUL character")
    return text
