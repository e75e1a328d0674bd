"""Reading a fleet file, and picking values out of its nodes."""

import re
from pathlib import Path

from imagepatch.errors import UsageError
from imagepatch.recipe import Mapping, Node, Scalar, Sequence, compose_all, read_text

MAX_FILE_BYTES = 32 << 20
MAX_NODES = 2_000_000


def read_fleet_text(path: Path) -> str:
    return read_text(path, MAX_FILE_BYTES, "Split it, and repeat --from.")


def read_documents(path: Path) -> list[Node]:
    content = read_fleet_text(path)
    if re.search(r"(?m)^\[(Container|Pod|Kube|Image|Build|Service)\]\s*$", content):
        image = re.search(r"(?m)^Image *= *(\S+)", content)
        raise UsageError(
            f"{path} is a Quadlet or systemd unit, and --from reads Compose and Kubernetes files",
            f"Audit its image with `imagepatch audit {image[1] if image else 'IMAGE'}`, or use --running."
            + " Give --from the file that `Yaml=` names." * ("[Kube]" in content),
        )
    return compose_all(content, str(path), MAX_NODES, strict=False)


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
