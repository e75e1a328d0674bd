"""YAML laid out as a person writes a recipe. Each scalar is read back before it is trusted."""

import sys
from collections.abc import Iterator, Mapping, Sequence

import yaml

Value = str | int | Sequence["Value"] | Mapping[str, "Value"]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def yaml_text(document: Mapping[str, Value]) -> str:
    return "".join(f"{line}\n" for line in _mapping(document))


def comment(text: str) -> str:
    """Whatever the text holds, it stays a comment."""
    lines = ("".join(c if c.isprintable() else "?" for c in line) for line in text.split("\n"))
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _mapping(mapping: Mapping[str, Value]) -> Iterator[str]:
    for name, value in mapping.items():
        key = _scalar(name)[0]
        if isinstance(value, str | int):
            first, *rest = _scalar(value)
            yield f"{key}: {first}"
            yield from rest
        elif not value:
            yield f"{key}: {'{}' if isinstance(value, Mapping) else '[]'}"
        else:
            yield f"{key}:"
            yield from _indented(_mapping(value) if isinstance(value, Mapping) else _sequence(value))


def _sequence(items: Sequence[Value]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Mapping):
            first, *rest = _mapping(item)
            yield f"- {first}"
            yield from _indented(iter(rest))
        else:
            assert isinstance(item, str | int)
            first, *rest = _scalar(item)
            yield from (f"- {first}", *rest)


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" if line else line for line in lines)


def _scalar(value: str | int) -> list[str]:
    """What follows the key, then any lines of a block."""
    if isinstance(value, int):
        return [str(value)]
    for lines in _spellings(value):
        try:
            if yaml.load("key: " + "\n".join(lines) + "\n", _LOADER) == {"key": value}:
                return lines
        except (yaml.YAMLError, ValueError):
            continue
    return [yaml.dump(value, default_style='"', width=sys.maxsize).strip()]


def _spellings(text: str) -> Iterator[list[str]]:
    if text.isprintable():
        if text.isascii():
            yield [text]
        if "'" not in text or not text.strip():
            yield [f"'{text}'"]
    if text.replace("\n", "").replace("\t", "").isprintable() and text.strip():
        block = list(_indented(iter(text.removesuffix("\n").split("\n"))))
        ending = "" if text.endswith("\n") else "-"
        yield [f"|{ending}", *block]
        yield [f"|2{ending}", *block]
