"""The client's rows of common/config/table.c, from arguments, variables and the configuration file."""

import codecs
import gzip
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .errors import ConfigError

SECRETS = ("kafka_password", "kafka_property")
QUOTED = re.compile(r"""(?:"([^"]*)"|'([^']*)')\s*(?:#.*)?""")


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
        if not re.fullmatch(r"\s*[+-]?[0-9]+", value) or not least <= int(value) <= most:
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
    kafka_ca: str | None = _row(_text)
    kafka_cert: str | None = _row(_text)
    kafka_key: str | None = _row(_text)
    kafka_property: tuple[str, ...] = _row(_properties, ())


PARSERS = {row.name: row.metadata["parse"] for row in fields(Settings)}
NAMES = [*PARSERS, *(f"{name}_file" for name in SECRETS)]

# A setting's name, its value as text, and where that was written.
Entry = tuple[str, str, str]


def load_settings(arguments: Mapping[str, object]) -> Settings:
    values = _parse(_argument_entries(arguments), {})
    values |= _parse(_variable_entries(), values)
    if "config" in values:
        values |= _parse(_file_entries(values["config"]), values)
    return Settings(**values)


def as_texts(value: object) -> list[str]:
    """An argument as the values of a flag: none for None, and one for each item of a list or a mapping."""
    if isinstance(value, Mapping):
        value = [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, list | tuple):
        return [str(item).replace(",", "\\,") for item in value]
    return [] if value is None else [str(value)]


def _parse(entries: Iterator[Entry], stronger: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given, text, where in entries:
        name = given.removesuffix("_file")
        if name in stronger:
            continue
        try:
            value = PARSERS[name](text if name == given else _read_text(text).rstrip("\r\n"))
        except ValueError as error:
            raise ConfigError(f"{where}: {error}") from None
        if name in values and not isinstance(value, tuple):
            raise ConfigError(f"{where}: it is set twice")
        values[name] = values[name] + value if name in values else value
    return values


def _argument_entries(arguments: Mapping[str, object]) -> Iterator[Entry]:
    for name, value in arguments.items():
        if name not in NAMES:
            nearest = get_close_matches(name, NAMES, 1, 0)[0]
            raise ConfigError(f"unknown setting '{name}'; did you mean '{nearest}'?")
        for text in as_texts(value):
            yield name, text, name


def _variable_entries() -> Iterator[Entry]:
    given = {name: text for name in NAMES if (text := os.environ.get(f"SANDQ_{name.upper()}"))}
    for name, text in given.items():
        if not (name.endswith("_file") and name.removesuffix("_file") in given):
            yield name, text, f"SANDQ_{name.upper()}"


def _file_entries(path: str) -> Iterator[Entry]:
    """Other names are passed over: they are the daemons'."""
    for number, line in enumerate(re.split(r"\r\n?|\n", _read_text(path)), 1):
        if line.strip()[:1] in ("", "#"):
            continue
        key, equals, text = (part.strip() for part in line.partition("="))
        quoted = QUOTED.fullmatch(text)
        if not equals or (text[:1] in ("'", '"') and not quoted):
            raise ConfigError(f"{path}: line {number}: expected `name = value`")
        text = quoted[1] or quoted[2] or "" if quoted else re.sub(r"(^|[ \t])#.*", "", text).strip()
        if (name := key.lower().replace("-", "_")) in NAMES:
            yield name, text, f"{path}: line {number}: {key}"


def _read_text(path: str) -> str:
    try:
        saved = Path(path).read_bytes()
        if saved.startswith(b"\x1f\x8b"):
            saved = gzip.decompress(saved)
        wide = saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return saved.decode("utf-16" if wide else "utf-8-sig", errors="surrogateescape")
    except (OSError, EOFError, UnicodeError) as error:
        raise ConfigError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
