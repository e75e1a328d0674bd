"""YAML nodes into the recipe model. The model's types decide how a scalar is read, so code stays text."""

import re
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.recipe.model import RECIPE_FORMAT, RecipeDocument
from imagepatch.recipe.section import Origin, Section
from imagepatch.recipe.yaml_nodes import (
    QUOTING_HINT,
    Mapping,
    Node,
    Scalar,
    Sequence,
    collapse_hint,
    compose,
    error_at,
    smart_quotes,
)

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_SMART_QUOTED = re.compile("[\u201c\u201e\u2018].*[\u201c\u201d\u2019]", re.DOTALL)


def parse_document(text: str, path: str) -> RecipeDocument:
    root = compose(text, path)
    # A later format may have keys that this one would call unknown.
    version = root.values.get("format") if isinstance(root, Mapping) else None
    if isinstance(version, Scalar) and _INTEGER.fullmatch(version.text) and int(version.text) > RECIPE_FORMAT:
        raise UsageError(
            f"{path}:{version.line}: the recipe has format {version.text}, "
            f"and this imagepatch reads format {RECIPE_FORMAT}",
            "Upgrade imagepatch.",
        )
    document: RecipeDocument = _Reader(path).read(root, RecipeDocument, "the recipe")
    return document


@cache
def keys_of(section: type[Section]) -> dict[str, msgspec.structs.FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(section) if info.name != "origin"}


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (Union, UnionType):
        return [choice for choice in get_args(annotation) if choice is not NoneType]
    return [annotation]


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Section)


def _bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _node_type(annotation: Any) -> type[Node]:
    if get_origin(annotation) is list:
        return Sequence
    return Mapping if get_origin(annotation) is dict or _is_section(annotation) else Scalar


def _describe(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return " or ".join(f"`{value}`" for value in get_args(annotation))
    if get_origin(annotation) is Annotated:
        meta = get_args(annotation)[1]
        if meta.description or meta.ge is not None:
            return str(meta.description or f"a whole number from {meta.ge}")
    scalar = {str: "text", int: "a whole number", bool: "`true` or `false`"}.get(_bare(annotation))
    return scalar or ("a list" if _node_type(annotation) is Sequence else "a mapping of keys to values")


def _is_empty(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and not node.text


def _is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and _json_value(node) is None


class _Reader:
    def __init__(self, path: str) -> None:
        self._path, self._error = path, partial(error_at, path)

    def read(self, node: Node, annotation: Any, label: str, nulls: bool = False) -> Any:
        """`null` is text like any other, except with `nulls`: beside `extends`, it removes a key."""
        if annotation is Any:
            return _json_value(node)
        if _is_empty(node):
            raise self._error(node.line, f"{label} has no value", "Give it one, or write '' for empty text.")
        if isinstance(node, Scalar) and node.plain and _SMART_QUOTED.fullmatch(node.text):
            raise smart_quotes(f"{self._path}:{node.line}", node.text)
        choices = _choices(annotation)
        for choice in choices:
            if _node_type(choice) is not type(node):
                continue
            if isinstance(node, Sequence):
                return [self.read(item, get_args(choice)[0], f"an item of {label}") for item in node.items]
            if isinstance(node, Mapping):
                if _is_section(choice):
                    return self._section(node, choice, label, nulls)
                inner = get_args(choice)[1]
                return {
                    key: None if nulls and _is_null(value) else self.read(value, inner, f"`{key}`")
                    for key, value in node.values.items()
                }
            try:
                return _scalar(node.text, choice)
            except msgspec.ValidationError:
                continue
        raise self._wrong_kind(node, choices, label)

    def _wrong_kind(self, node: Node, choices: list[Any], label: str) -> UsageError:
        found = {Sequence: "a list", Mapping: "a mapping"}.get(type(node))
        hint = "`imagepatch schema` describes every key."
        if isinstance(node, Scalar):
            found = f"`{node.text[:60]}`"
        elif str in choices:
            return self._error(node.line, f"YAML reads the unquoted text of {label} as {found}", QUOTING_HINT)
        if any(_node_type(choice) is Sequence for choice in choices):
            hint = "Start each item of a list with `- `."
        return self._error(
            node.line,
            f"{label} must be {' or '.join(map(_describe, choices))}, not {found}",
            collapse_hint(node) or hint,
        )

    def _section(self, node: Mapping, section: type[Section], label: str, nulls: bool) -> Section:
        keys = keys_of(section)
        nulls |= "extends" in keys and "extends" in node.values
        values = {}
        for key, value in node.values.items():
            if key not in keys:
                raise self._unknown_key(node, key, section, label)
            info = keys[key]
            if nulls and key != "extends" and _is_null(value):
                continue
            # `asserts:` with every item commented out is an empty list.
            if not (_is_empty(value) and not info.required and get_origin(info.type) in (list, dict)):
                values[info.name] = self.read(value, info.type, f"`{key}`", nulls)
        for key, info in keys.items():
            if info.required and info.name not in values:
                raise self._error(node.line, f"{label} lacks `{key}`", f"Add `{key}:`.")
        return section(origin=Origin(self._path, node.line, node.key_lines), **values)

    def _unknown_key(self, node: Mapping, key: str, section: type[Section], label: str) -> UsageError:
        keys = keys_of(section)
        hint = f"{did_you_mean(key.lower(), keys)}The keys here are {', '.join(keys)}."
        if "\xa0" in key:
            hint = "The line has a non-breaking space. Use ordinary spaces."
        elif node.inline and _is_empty(node.values[key]):
            hint = f"Between braces a comma ends a value. {QUOTING_HINT}"
        return self._error(node.key_lines[key], f"unknown key `{key}` in {label}", hint)


def _scalar(text: str, annotation: Any) -> Any:
    value: Any = text
    if annotation is bool:
        value = _BOOLEANS.get(text.lower(), text)
    elif _bare(annotation) is not str and _INTEGER.fullmatch(text):
        value = int(text)
    return msgspec.convert(value, annotation)


def _json_value(node: Node) -> Any:
    """By YAML 1.2's rules, under which `no`, `12:30` and dates are text."""
    if isinstance(node, Sequence):
        return [_json_value(item) for item in node.items]
    if isinstance(node, Mapping):
        return {key: _json_value(value) for key, value in node.values.items()}
    if node.plain:
        constants = {"true": True, "false": False, "null": None, "~": None, "": None}
        if node.text.lower() in constants:
            return constants[node.text.lower()]
        if _INTEGER.fullmatch(node.text):
            return int(node.text)
        if _FLOAT.fullmatch(node.text):
            return float(node.text)
    return node.text
