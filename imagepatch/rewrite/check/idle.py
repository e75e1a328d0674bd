"""Code that stands at its place and is still no fix, because it has no effect there."""

import ast
from contextlib import suppress
from typing import Any

from imagepatch.formats import Excerpt
from imagepatch.rewrite.check.faults import blocks_of, repeats_among
from imagepatch.rewrite.check.flow import Flow
from imagepatch.rewrite.diff.lines import excerpt_of, split_lines
from imagepatch.rewrite.edits import AddImport, StructuralEdit
from imagepatch.rewrite.match.imports import rebinding
from imagepatch.rewrite.memory import remembered
from imagepatch.rewrite.results import Finding, RefusalError
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import read
from imagepatch.rewrite.syntax.names import Definition
from imagepatch.rewrite.syntax.positions import excerpts, lines_of
from imagepatch.rewrite.syntax.view import Node, Nodes, kind, lineage, slots


def why_idle(edit: StructuralEdit, done: list[Nodes]) -> Finding | None:
    if isinstance(edit, AddImport):
        for name, node in rebinding(edit, done):
            message = f"`{name}` is imported, but then bound to something else"
            hint = "Import it under another name with `as`, or first remove the other binding."
            return Finding(message, hint, excerpts("found", [*done[:1], (node,)]), f"rebound {name}")
    elif all(_is_idle(nodes[0]) for nodes in done):
        return _never_runs(excerpts("found", done))
    return None


@remembered
def why_lines_idle(content: bytes, places: tuple[tuple[int, ...], ...]) -> Finding | None:
    """For an edit that knows its places only by lines. A file that cannot be parsed shows nothing."""
    lines = split_lines(content)
    with suppress(SyntaxError, RefusalError), deep_code():
        for numbers in places:
            code = [n for n in numbers if lines[n - 1].strip()[:1] not in (b"", b"#")]
            if code and all(_is_idle_line(read(content).tree, each) for each in code):
                return _never_runs((excerpt_of("found", lines, code[0] - 1),))
    return None


def _never_runs(found: tuple[Excerpt, ...]) -> Finding:
    message = "the new code is there, but can never run or is replaced further on"
    return Finding(message, "Edit the code that does run.", found, "unreachable")


def _is_idle_line(holder: Any, line: int) -> bool:
    def has_line(node: Any) -> bool:
        """A `case` has no position of its own."""
        return bool(getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", line))

    unreachable, replaced = _without_effect(holder)
    if any(map(has_line, [*unreachable, *(each for each in replaced if isinstance(each, Definition))])):
        return True
    return any(_is_idle_line(each, line) for each in blocks_of(holder) if has_line(each))


def _is_idle(node: Node) -> bool:
    around, (line, _) = list(lineage(node)), lines_of((node,))
    keys = [slots(each)["key"][0] for each in around if kind(each) == "Entry"]
    for unreachable, replaced in map(_without_effect, around):
        if any(each.lineno <= line <= each.end_lineno for each in unreachable):
            return True
        if any(each in keys or (isinstance(each, Definition) and each in around) for each in replaced):
            return True
    return False


def _without_effect(holder: Any) -> tuple[list[Any], list[Any]]:
    """The code in it that never runs, and that which is replaced. Kept, as a file's edits all ask."""
    if not hasattr(holder, "without_effect"):
        unreachable = Flow(holder).unreachable if isinstance(holder, Definition | ast.Module) else []
        holder.without_effect = unreachable, [each.earlier for each in repeats_among(holder)]
    return holder.without_effect  # type: ignore[no-any-return]
