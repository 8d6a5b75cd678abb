"""Between Python's names and values and the API's: `memory_mib` is `memoryMiB`, `ttl_s` `ttlMs`."""

import dataclasses
import difflib
import json
import math
import numbers
import os
import re
from base64 import b64encode
from collections.abc import Callable, Collection, Mapping
from functools import cache
from types import NoneType
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

from ._errors import PlatformFault, invalid

Wire: TypeAlias = dict[str, Any]
Record = TypeVar("Record")


@cache
def wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join({"s": "Ms", "mib": "MiB"}.get(it, it.title()) for it in rest)


def python_name(name: str) -> str:
    name = re.sub("Ms$", "_s", re.sub("MiB$", "_mib", name))
    return re.sub("[A-Z]", lambda it: f"_{it[0].lower()}", name)


def refuse_unknown(options: Mapping[str, object], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"{name!r} is not an option here{hint}")


def to_ms(field: str, seconds: object) -> int:
    if isinstance(seconds, numbers.Real) and not isinstance(seconds, bool):
        value = float(seconds)
        if 0 <= value < math.inf:
            # A short time must not round to 0, which means never.
            return max(round(value * 1000), int(value > 0))
    raise invalid(field, f"expected 0 or more seconds, got {seconds!r}")


def to_bytes(field: str, data: object) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if not isinstance(data, str):
        raise invalid(field, f"expected text or bytes, got {type(data).__name__}")
    try:
        return data.encode()
    except UnicodeEncodeError:
        raise invalid(field, "expected text in Unicode, got half a surrogate pair") from None


def _to_base64(field: str, data: object) -> str:
    return b64encode(to_bytes(field, data)).decode()


def _encode_files(files: object) -> list[Wire]:
    if not isinstance(files, Mapping):
        raise invalid("files", "expected a dict of contents by path")
    encoded = []
    for path, file in files.items():
        data, mode = file if isinstance(file, tuple) and len(file) == 2 else (file, None)
        encoded.append({"path": path, "base64": _to_base64(f"files.{path}", data), "mode": mode})
    return encoded


def encode(options: Mapping[str, object]) -> Wire:
    """Checks only what never reaches the gateway as it was given. The gateway checks the rest."""
    wire: Wire = {}
    for name, value in options.items():
        if value is None:
            continue
        if name.endswith("_s"):
            value = to_ms(name, value)
        elif name == "stdin":
            value = _to_base64(name, value)
        elif name == "files":
            value = _encode_files(value)
        wire[wire_name(name)] = value
    return wire


def encode_program(program: object) -> Wire:
    if isinstance(program, str):
        return {"command": program}
    if isinstance(program, list | tuple):
        return {"argv": program}
    raise invalid("command", "expected shell text or a list of arguments")


def _plain(value: object) -> object:
    """For what trainers pass in place of plain values, such as paths and NumPy's numbers."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


_dump = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_plain).encode


def dump_json(wire: Wire) -> bytes:
    try:
        return _dump(wire).encode()
    except (TypeError, ValueError):
        for name, value in wire.items():
            try:
                _dump(value)
            except (TypeError, ValueError) as error:
                raise invalid(python_name(name), str(error)) from None
        raise


def parse_json(text: bytes) -> Wire:
    try:
        parsed = json.loads(text)
    except ValueError:
        parsed = None
    if isinstance(parsed, dict):
        return parsed
    raise PlatformFault("internal", "the answer is not JSON; is the URL that of a dsec gateway?")


class _Field(NamedTuple):
    name: str
    wire_name: str
    convert: Callable[[Any], object]
    absent: object


def _converter(name: str, kind: object) -> Callable[[Any], object]:
    if name.endswith("_s"):
        return lambda ms: ms / 1000
    if get_origin(kind) is tuple:
        convert = _converter(name, get_args(kind)[0])
        return lambda items: tuple(map(convert, items))
    for choice in (kind, *get_args(kind)):
        if isinstance(choice, type) and dataclasses.is_dataclass(choice):
            return lambda wire: decode(choice, wire)
    return lambda value: value


@cache
def _fields_of(record: type) -> list[_Field]:
    return [
        _Field(
            it.name,
            wire_name(it.name),
            _converter(it.name, it.type),
            None if NoneType in get_args(it.type) else it.default,
        )
        for it in dataclasses.fields(record)
    ]


def decode_fields(record: type, wire: Wire) -> dict[str, Any]:
    """Fields and values that a later gateway adds are no error."""
    fields = {}
    for name, key, convert, absent in _fields_of(record):
        value = wire.get(key)
        if value is None and absent is dataclasses.MISSING:
            raise PlatformFault("internal", f"the answer lacks {key}; is the gateway older?")
        fields[name] = absent if value is None else convert(value)
    return fields


def decode(record: type[Record], wire: Wire) -> Record:
    return record(**decode_fields(record, wire))
