"""The files of a deployment, each read once, and picking values out of their nodes."""

import copy
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from imagepatch.errors import UsageError
from imagepatch.recipe import Mapping, Node, Scalar, Sequence, compose_all, decoded, read_bytes

MAX_FILE_BYTES = 32 << 20
MAX_NODES = 2_000_000
_IF_LARGE = "Split it, and repeat --from."
STDIN = Path("-")
VARIABLE = "\0"
"""Starts the name under which a variable of the environment is held, as if it were a file."""


class Documents:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self.texts = {VARIABLE + name: value for name, value in os.environ.items()}
        self.piped: set[str] = set()
        """The files that cannot be written back."""
        self.env_files: set[str] = set()
        self.strings: dict[str, Scalar] = {}
        """Those that were read as YAML of their own."""
        self.rest: Counter[str] = Counter()
        """Every value that was read and is not part of a service's image."""
        self.parts: set[str] = set()
        """The files that were read as a part of another, and each FILE:SERVICE that another extends."""
        self._names: dict[str, str] = {}
        self._parsed = cache(lambda content, name: compose_all(content, name, MAX_NODES, strict=False))

    def with_texts(self, texts: dict[str, str]) -> "Documents":
        other = copy.copy(self)
        other.texts, other.strings, other.rest, other.parts = self.texts | texts, {}, Counter(), set()
        return other

    def name(self, path: Path) -> str:
        """The same for every way to spell it."""
        if path == STDIN:
            return "<stdin>"
        if "\0" in str(path):
            raise UsageError(f"{path} is not a path", "Remove the NUL from it.")
        real, short = os.path.realpath(path), os.path.normpath(path)
        return self._names.setdefault(real, short if os.path.realpath(short) == real else real)

    def text(self, path: Path) -> str:
        name = self.name(path)
        if name not in self.texts:
            self.contents[name] = _stdin() if path == STDIN else read_bytes(path, MAX_FILE_BYTES, _IF_LARGE)
            self.texts[name] = decoded(self.contents[name], Path(name))
            if path == STDIN or not path.is_file():
                self.piped.add(name)
        return self.texts[name]

    def nodes(self, path: Path) -> list[Node]:
        content = self.text(path)
        if re.search(r"(?m)^\[(Container|Pod|Kube|Image|Build|Service)\]\s*$", content):
            image = re.search(r"(?m)^Image *= *(\S+)", content)
            raise UsageError(
                f"{path} is a Quadlet or systemd unit, and --from reads Compose and Kubernetes files",
                f"Audit its image with `imagepatch audit {image[1] if image else 'IMAGE'}`, or use --running."
                + " Give --from the file that `Yaml=` names." * ("[Kube]" in content),
            )
        return self._parsed(content, self.name(path))

    def nodes_in(self, string: Scalar) -> list[Node]:
        name = f"{string.span[0]} (the text at character {string.span[1]})"
        self.strings[name], self.texts[name] = string, string.text
        return self._parsed(string.text, name)


def _stdin() -> bytes:
    content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"stdin is too large: it may have at most {MAX_FILE_BYTES >> 20} MiB", _IF_LARGE)
    return content


def entries(node: Node | None) -> dict[str, Node]:
    return node.values if isinstance(node, Mapping) else {}


def items(node: Node | None) -> list[Node]:
    """A list's items; a single value counts as a list of one."""
    if isinstance(node, Sequence):
        return node.items
    return [node] if isinstance(node, Mapping) or (node and text(node)) else []


def is_null(node: Node | None) -> bool:
    return node is None or (
        isinstance(node, Scalar) and node.plain and node.text.lower() in ("", "null", "~")
    )


def text(node: Node | None) -> str:
    """A scalar's text; empty for null and for anything else."""
    return node.text.strip() if isinstance(node, Scalar) and not is_null(node) else ""


def below(node: Node | None, *keys: str) -> Node | None:
    for key in keys:
        node = entries(node).get(key)
    return node


def leaves(node: Node) -> Iterator[str]:
    """Extension fields, which start with `x-`, only hold anchors."""
    if isinstance(node, Scalar):
        yield node.text
    elif isinstance(node, Sequence):
        yield from (leaf for item in node.items for leaf in leaves(item))
    else:
        yield from (leaf for key, value in node.values.items() if key[:2] != "x-" for leaf in leaves(value))
