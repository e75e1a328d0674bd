"""Reading a fleet file, and picking values out of its nodes."""

from pathlib import Path

from imagepatch.errors import UsageError
from imagepatch.recipe import Mapping, Node, Scalar, Sequence, compose_all, decode

MAX_FILE_BYTES = 32 << 20
MAX_NODES = 2_000_000


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', error)}", "Check the path."
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB", "Split it, and repeat --from.")
    return decode(content, str(path))


def read_documents(path: Path) -> list[Node]:
    return compose_all(read_text(path), str(path), MAX_NODES, strict=False)


def entries(node: Node | None) -> dict[str, Node]:
    return node.values if isinstance(node, Mapping) else {}


def items(node: Node | None) -> list[Node]:
    """A list's items; a single value counts as a list of one."""
    if isinstance(node, Sequence):
        return node.items
    return [node] if isinstance(node, Mapping) or (node and text(node)) else []


def text(node: Node | None) -> str:
    """A scalar's text; empty for null and for anything else."""
    if not isinstance(node, Scalar) or (node.plain and node.text.lower() in ("null", "~")):
        return ""
    return node.text.strip()
