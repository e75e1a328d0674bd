"""YAML text as a tree of nodes that know their lines, within size limits."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import yaml

from imagepatch.errors import UsageError

MAX_NODES = 100_000
MAX_DEPTH = 64

QUOTING_HINT = "Put the code in single quotes, as in `replace: 'if x:'`, or in a `|` block."
_KEY_AND_VALUE = re.compile(r"\s*(?:- +)?[\w-]+: +(?P<value>\S.*)")
_NOT_PLAIN_YAML = re.compile(r"""[@`%*&!{\[|>,]|- |["'].*["'].*[^\s"']|[^"'].*:( |$)""")
_LINE_FAULTS = (
    (r"\s*-?\t", "a tab indents this line", "YAML is indented with spaces only."),
    (r"\s*\xa0", "a non-breaking space indents this line", "Use ordinary spaces."),
    (r"\s*((- +)?[\w-]+:|-)\xa0", "this line has a non-breaking space", "Use ordinary spaces."),
    (r"```", "this is a Markdown code fence", "Remove the lines that start with ```."),
)


@dataclass
class _Located:
    line: int
    tag: str | None = field(default=None, kw_only=True)


@dataclass
class Scalar(_Located):
    text: str
    plain: bool
    """Written without quotes and not as a block."""
    span: tuple[str, int, int] = ("", 0, 0)
    """The file, and where in its text this starts and ends, with any anchor, tag and quotes."""


@dataclass
class Sequence(_Located):
    inline: bool
    items: list["Node"] = field(default_factory=list)


@dataclass
class Mapping(_Located):
    inline: bool
    values: dict[str, "Node"] = field(default_factory=dict)
    key_lines: dict[str, int] = field(default_factory=dict)


Node = Scalar | Sequence | Mapping


def error_at(path: str | Path, line: int, message: str, hint: str) -> UsageError:
    return UsageError(f"{path}:{line}: {message}", hint)


def compose(text: str, path: str) -> Node:
    """A recipe's one document."""
    documents = compose_all(text, path, MAX_NODES, strict=True)
    if not documents:
        raise UsageError(f"{path}:1: the recipe is empty", "It needs `name` and `edits`.")
    if len(documents) > 1:
        hint = "Keep one recipe a file; `include` joins them."
        raise error_at(path, documents[1].line, "a second YAML document", hint)
    return documents[0]


def compose_all(text: str, path: str, max_nodes: int, *, strict: bool) -> list[Node]:
    """The documents that are not empty. Unless `strict`, tags are kept and a repeated key wins."""
    lines = re.split(r"\r\n|\r|\n", text)
    try:
        return list(_Composer(text, path, max_nodes, strict).documents())
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
        raise _syntax_error(path, lines, marks or [0], error.problem or "") from None
    except yaml.reader.ReaderError as error:
        numbers = (n for n, line in enumerate(lines, 1) if yaml.reader.Reader.NON_PRINTABLE.search(line))
        hint = "Remove the control character; YAML is plain text."
        raise error_at(path, next(numbers, 1), error.reason, hint) from None


def _syntax_error(path: str, lines: list[str], suspects: list[int], problem: str) -> UsageError:
    """Name the cause from the lines that YAML points at: its own words rarely do."""
    suspects = [min(index, len(lines) - 1) for index in suspects]
    for index in [*suspects, max(suspects[0] - 1, 0)]:
        line, place = lines[index], f"{path}:{index + 1}"
        for pattern, cause, hint in _LINE_FAULTS:
            if re.match(pattern, line):
                return UsageError(f"{place}: {cause}", hint)
        entry = _KEY_AND_VALUE.fullmatch(line)
        value = entry["value"].rstrip() if entry else ""
        if value.startswith(tuple("\u201c\u201d\u2018\u2019")):
            return smart_quotes(place, value)
        if _NOT_PLAIN_YAML.match(value) and not _is_yaml(value):
            return UsageError(f"{place}: YAML cannot read the unquoted code `{value[:80]}`", QUOTING_HINT)
    return UsageError(
        f"{path}:{suspects[0] + 1}: not valid YAML: {problem}",
        f"Check the indentation and the quotes on this line and the one before. {QUOTING_HINT}",
    )


def _is_yaml(value: str) -> bool:
    try:
        list(yaml.parse(f"key: {value[:1000]}"))
    except yaml.YAMLError:
        return False
    return True


def smart_quotes(place: str, value: str) -> UsageError:
    return UsageError(
        f"{place}: {value} has smart quotes, which YAML and Python do not take for quotes",
        "Replace them with ' or \". If they belong to the text, put the whole value in single quotes.",
    )


def collapse_hint(node: Node) -> str | None:
    """For text in place of a mapping or list: a lone entry with such a space is valid YAML, as one text."""
    if isinstance(node, Scalar) and node.plain and re.match(r"(\S+:|-)\xa0", node.text):
        return "A non-breaking space follows the colon or dash. Use ordinary spaces."
    return None


class _Composer:
    """Builds nodes from parser events, because PyYAML's own composer bounds neither depth nor aliases."""

    def __init__(self, text: str, path: str, max_nodes: int, strict: bool) -> None:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self._events: Iterator[yaml.Event] = yaml.parse(text, Loader=loader)
        self._error, self._max_nodes, self._strict = partial(error_at, path), max_nodes, strict
        self._path = path
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._count = 0
        self._deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if not isinstance(node, Scalar) or node.text:
                    yield node

    def _grow(self, line: int, nodes: int, depth: int) -> None:
        self._count += nodes
        self._deepest = max(self._deepest, depth)
        if self._count > self._max_nodes:
            raise self._error(
                line, f"more than {self._max_nodes:,} YAML nodes after aliases", "Split the file."
            )
        if depth > MAX_DEPTH:
            raise self._error(line, f"nested more than {MAX_DEPTH} deep", "Flatten this value.")

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent)
        assert event.start_mark
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"YAML reads `*{event.anchor}` as an alias of nothing", QUOTING_HINT)
            node, size, height = self._anchors[event.anchor]
            self._grow(line, size, depth + height)
            return node
        tag = getattr(event, "tag", None)
        if self._strict and tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(line, f"YAML reads `{tag}` as a tag, and recipes have none", QUOTING_HINT)
        count_before, deepest_before, self._deepest = self._count, self._deepest, depth
        self._grow(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            assert event.end_mark
            span = self._path, event.start_mark.index, event.end_mark.index
            node = Scalar(line, event.value, not event.style and tag is None, span)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(line, bool(event.flow_style), list(self._children(depth)))
        else:
            assert isinstance(event, yaml.MappingStartEvent)
            node = self._mapping(Mapping(line, bool(event.flow_style)), depth)
        node.tag = tag
        if event.anchor:
            self._anchors[event.anchor] = (node, self._count - count_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, mapping: Mapping, depth: int) -> Mapping:
        children = self._children(depth)
        merged: list[Node] = []
        for key, value in zip(children, children, strict=True):
            if not isinstance(key, Scalar):
                raise self._error(key.line, "YAML reads this as a key that is not text", QUOTING_HINT)
            if key.text == "<<" and key.plain:
                merged += value.items if isinstance(value, Sequence) else [value]
            elif self._strict and key.text in mapping.values:
                raise self._error(
                    key.line,
                    f"duplicate key `{key.text}`, first given on line {mapping.key_lines[key.text]}",
                    "Remove one. If this starts another edit, put `- ` before it.",
                )
            else:
                mapping.values[key.text], mapping.key_lines[key.text] = value, key.line
        for other in merged:
            if not isinstance(other, Mapping):
                hint = collapse_hint(other) or "Point it at a mapping's anchor."
                raise self._error(other.line, "`<<` merges mappings only", hint)
            mapping.values = other.values | mapping.values
            mapping.key_lines = other.key_lines | mapping.key_lines
        return mapping
