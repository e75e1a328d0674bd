"""Code that stands at its place and is still no fix, because it has no effect there."""

import ast

from imagepatch.rewrite.check.faults import repeats_among
from imagepatch.rewrite.check.flow import Flow
from imagepatch.rewrite.edits import AddImport, StructuralEdit
from imagepatch.rewrite.match.imports import rebinding
from imagepatch.rewrite.results import Finding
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
        message = "the new code is there, but can never run or is replaced further on"
        return Finding(message, "Edit the code that does run.", excerpts("found", done), "unreachable")
    return None


def _is_idle(node: Node) -> bool:
    around, (line, _) = list(lineage(node)), lines_of((node,))
    keys = [slots(each)["key"][0] for each in around if kind(each) == "Entry"]
    for holder in around:
        is_scope = isinstance(holder, Definition | ast.Module)
        if is_scope and any(each.lineno <= line <= each.end_lineno for each in Flow(holder).unreachable):
            return True
        replaced = (each.earlier for each in repeats_among(holder))
        if any(each in keys or (isinstance(each, Definition) and each in around) for each in replaced):
            return True
    return False
