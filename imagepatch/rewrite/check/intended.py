"""The tree that an edit asks for, built from `ast` nodes with no regard to text."""

from collections.abc import Sequence
from itertools import pairwise

from imagepatch.rewrite.match.change import Change, holders, legal_order
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.positions import excerpts
from imagepatch.rewrite.syntax.view import (
    LIST_SLOTS,
    Node,
    Nodes,
    Slots,
    View,
    changed,
    children,
    clauses,
    header,
    imagined,
    kind,
    label,
    slots,
    view,
)


def intended_tree(tree: Node, changes: Sequence[Change]) -> Node:
    builder = _Builder(changes)
    builder.rebuild(tree)
    return builder.current([tree])[0]


class _Builder:
    def __init__(self, changes: Sequence[Change]) -> None:
        self._changes: dict[Node, list[Change]] = {}
        for change in changes:
            self._changes.setdefault(change.parent, []).append(change)
        self._holders = holders(changes)
        self._results: dict[Node, Nodes] = {}
        self._origins: dict[Node, Node | None] = {}

    def current(self, nodes: Sequence[Node]) -> Nodes:
        return tuple(new for node in nodes for new in self._results.get(node, (node,)))

    def rebuild(self, node: Node) -> None:
        """From the inside out, so that a hole carries the changes made within it."""
        for child in children(node):
            if child in self._holders:
                self.rebuild(child)
        added: dict[tuple[str, int], Nodes] = {}
        for change in self._changes.get(node, ()):
            code = self._filled(change.code, change)
            if change.index is None:
                self._results |= dict.fromkeys(change.removed, ()) | {change.removed[0]: code}
            else:
                added[change.slot, change.index] = added.get((change.slot, change.index), ()) + code
        held = {}
        for slot, items in slots(node).items():
            cuts = [0, *sorted(at for name, at in added if name == slot), len(items)]
            held[slot] = self.current(items[: cuts[1]])
            for at, end in pairwise(cuts[1:]):
                held[slot] += added[slot, at] + self.current(items[at:end])
        self._results[node] = self._tidied(node, held, node, slots(node).get("arguments", ()))

    def _filled(self, code: Nodes, change: Change) -> Nodes:
        nodes: list[Node] = []
        for node in code:
            if kind(node) not in ("Hole", "Run"):
                held = {slot: self._filled(items, change) for slot, items in slots(node).items()}
                nodes += self._tidied(node, held, change.continued.get(node), change.kept_order(node))
                continue
            for old in change.match.holes[str(label(node))]:
                if kind(old) == "BoolOp" and old not in self._results:  # it may be a part of a chain
                    nodes += self._tidied(old, {"operands": self.current(slots(old)["operands"])}, None, ())
                else:
                    nodes += self.current([old])
        return tuple(nodes)

    def _tidied(self, model: Node, held: Slots, origin: Node | None, arguments: Nodes) -> Nodes:
        """What a node comes to with these children."""
        name = kind(model)
        for slot, items in held.items():
            if slot not in LIST_SLOTS and len(items) != len(slots(model)[slot]):
                message = f"{len(items) or 'no'} expressions would stand where Python needs one"
                raise RefusalError(message, "Replace the code around it as well.")
            if slot in ("arguments", "parameters"):
                origins = [self._origins.get(item, item) for item in items]
                held[slot] = tuple(items[index] for index in legal_order(slot, items, origins, arguments))
        if name == "Compound":
            return _statement(model, held["parts"])
        if name == "BoolOp" and len(held["operands"]) < 2:
            return held["operands"]
        if held.get("names") == ():
            return ()
        if name == "Clause" and not held["body"]:
            if label(held["head"][0]) == "match":
                raise RefusalError(
                    "a `match` would be left without a `case`", "Delete the `match` statement itself."
                )
            held["body"] = read_pattern("with", "pass").readings["body"]
        if name == "Set" and not held["elements"]:
            raise RefusalError("a set would be left empty, and `{}` is a dict", "Replace it with `set()`.")
        node = imagined(View(name, label(model), held))
        if name == "Braces" and all(kind(item) in ("Entry", "Unpack") for item in held["elements"]):
            node = imagined(View("Dict", None, {"entries": held["elements"]}))
        elif name == "Braces":
            node = imagined(View("Set", (), held))
        self._origins[node] = origin
        return (node,)


def _statement(model: Node, parts: Nodes) -> Nodes:
    keywords = [label(header(part)) for part in parts if kind(part) == "Clause"]
    was = label(header(clauses(model)[0]))
    if not keywords:
        return ()
    if was == "if" and keywords[0] == "else":
        return slots(parts[0])["body"]
    if was == "if" and keywords[0] == "elif":
        promoted = imagined(view(header(parts[0]))._replace(label="if"))
        parts = (changed(parts[0], head=(promoted,)), *parts[1:])
    elif keywords[0] in ("else", "except", "except*", "finally") or keywords in (["try"], ["try", "else"]):
        raise RefusalError(
            f"the `{was}` statement would be left with only {', '.join(f'`{word}`' for word in keywords)}",
            "Replace the whole statement, with `$$$BODY` for the statements to keep.",
            excerpts("in", [(model,)]),
        )
    return (changed(model, parts=parts),)
