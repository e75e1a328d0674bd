"""Builds the tree that an edit asks for, with no regard to text."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.matching import Match, is_trailing
from imagepatch.rewrite.nodes import LINE_SLOTS, Node, Nodes, header
from imagepatch.rewrite.pairing import Pairing
from imagepatch.rewrite.patterns import keeps_body, read_pattern
from imagepatch.rewrite.results import RefusalError


@dataclass(frozen=True)
class Splice:
    """Puts `code` in place of a match, or else at `index` in the slot. Its holes come from the match."""

    parent: Node
    slot: str
    code: Nodes
    match: Match
    index: int | None = None
    leads: bool = False


@dataclass
class Work:
    """The places of one edit in one file."""

    todo: list[tuple[Span, Splice]] = field(default_factory=list)
    done: list[Span] = field(default_factory=list)


class Rebuilder:
    def __init__(self, splices: Sequence[Splice]) -> None:
        self._splices: dict[Node, list[Splice]] = {}
        for splice in splices:
            self._splices.setdefault(splice.parent, []).append(splice)
        self._starts = sorted(parent.start for parent in self._splices)
        self._results: dict[Node, Nodes] = {}

    def rebuild(self, tree: Node) -> Node:
        """From the inside out, so that a hole carries the changes made within it."""
        order = [tree]
        for node in order:
            order += filter(self._may_change, node.children())
        for node in reversed(order):
            added: dict[tuple[str, int], Nodes] = {}
            for splice in self._splices.get(node, ()):
                self._apply(splice, added)
            slots = {slot: self._spliced(slot, children, added) for slot, children in node.slots.items()}
            if slots != node.slots:
                self._results[node] = _tidied(node.changed(**slots))
        return self._current([tree])[0]

    def _may_change(self, node: Node) -> bool:
        return bisect_left(self._starts, node.start) < bisect_left(self._starts, node.end)

    def _spliced(self, slot: str, children: Nodes, added: dict[tuple[str, int], Nodes]) -> Nodes:
        nodes: list[Node] = []
        for index, child in enumerate(children):
            nodes += added.get((slot, index), ())
            nodes += self._results.get(child, (child,))
        return (*nodes, *added.get((slot, len(children)), ()))

    def _current(self, nodes: Iterable[Node]) -> Nodes:
        return tuple(new for node in nodes for new in self._results.get(node, (node,)))

    def _apply(self, splice: Splice, added: dict[tuple[str, int], Nodes]) -> None:
        fresh: list[Node] = []
        nodes = self.filled(splice.code, splice.match, fresh.append)
        if splice.slot not in LINE_SLOTS:
            for node in set(nodes).intersection(fresh):
                node.notes = _comments_around(node)
        if splice.index is not None:
            for node in nodes:
                node.leads = splice.leads and node in fresh
            added[splice.slot, splice.index] = added.get((splice.slot, splice.index), ()) + nodes
            return
        for clause in (node for node in nodes if keeps_body(node.origin)):
            header(clause).notes = _comments_around(header(clause))
        Pairing(fresh[::-1], splice.match.literals).pair(nodes, splice.match.nodes)
        for node in fresh:
            if splice.match.reordered and "arguments" in node.slots:
                node.slots["arguments"] = _ordered_arguments(node)
        for node in nodes:
            if not node.origin.source.is_recipe:
                break
            node.leads = True
        if nodes and nodes[0] in fresh:
            nodes[0].replaces = splice.match.nodes[0]
        self._results |= dict.fromkeys(splice.match.nodes, ())
        self._results[splice.match.nodes[0]] = nodes

    def filled(self, code: Nodes, match: Match, note: Callable[[Node], None] = lambda node: None) -> Nodes:
        """A recipe's code with its holes filled in. `note` is told of each node that is new."""
        nodes: list[Node] = []
        for node in code:
            if node.kind in ("Hole", "Run"):
                nodes += self._hole(match.holes[str(node.label)])
                continue
            copy = node.changed(**{slot: self.filled(each, match, note) for slot, each in node.slots.items()})
            note(copy)
            nodes += _tidied(copy)
        return tuple(nodes)

    def _hole(self, nodes: Nodes) -> Nodes:
        if len(nodes) == 1 and nodes[0].kind == "BoolOp" and nodes[0] not in self._results:
            operands = self._current(nodes[0].slots["operands"])  # it may be a part of a chain
            if operands != nodes[0].slots["operands"]:
                return _tidied(nodes[0].changed(operands=operands))
        return self._current(nodes)


def _comments_around(node: Node) -> list[str]:
    """The comments that a recipe has above a fragment and at the end of its line."""
    source = node.source
    before, end = source.previous_end(node.start), source.past(node.end, ",")
    found = source.comments(before and source.line_end(before), node.start)
    found += source.comments(node.end, source.line_end(end)) if source.ends_line(end) else []
    return [source.text[start:end] for start, end in found]


def _tidied(node: Node) -> Nodes:
    """What a node comes to once its lists have changed."""
    slots = node.slots
    if node.kind == "Compound":
        return _tidied_statement(node)
    if node.kind == "BoolOp" and len(slots["operands"]) < 2:
        return slots["operands"]
    if slots.get("names") == ():
        return ()
    if node.kind == "Clause" and not slots["body"] and header(node).label != "match":
        slots["body"] = read_pattern("with", "pass").readings["body"]
    elif node.kind == "Clause" and not slots["body"]:
        raise RefusalError("a `match` would be left without a `case`", "Delete the `match` statement itself.")
    elif node.kind == "Braces":
        node.kind = "Set"
        if all(item.kind in ("Entry", "Unpack") for item in slots["elements"]):
            node.kind, slots["entries"] = "Dict", slots.pop("elements")
    elif node.kind == "Set" and not slots["elements"]:
        raise RefusalError("a set would be left empty, and `{}` is a dict", "Replace it with `set()`.")
    elif "arguments" in slots:
        slots["arguments"] = _ordered_arguments(node)
    elif "parameters" in slots:
        ordered = sorted(slots["parameters"], key=is_trailing)
        slots["parameters"] = _without_idle_markers(ordered)
    return (node,)


def _without_idle_markers(parameters: list[Node]) -> Nodes:
    """A `*` or `/` goes with the last parameter that it governed."""
    marks = [(item.kind, item.label) for item in parameters]
    last = len(marks) - 1 - (("Parameter", "**") in marks)
    idle = {(0, ("Marker", "/")), (last, ("Marker", "*"))}
    return tuple(item for index, item in enumerate(parameters) if (index, marks[index]) not in idle)


def _tidied_statement(node: Node) -> Nodes:
    parts = list(node.slots["parts"])
    keywords = [header(part).label for part in parts if part.kind == "Clause"]
    was = next(header(part).label for part in node.origin.slots["parts"] if part.kind == "Clause")
    if not keywords:
        return ()
    if was == "if" and keywords[0] == "else":
        return parts[0].slots["body"]
    if was == "if" and keywords[0] == "elif":
        promoted = header(parts[0]).changed()
        promoted.label = "if"
        node.slots["parts"] = (parts[0].changed(head=(promoted,)), *parts[1:])
    elif keywords[0] in ("else", "except", "except*", "finally") or keywords in (["try"], ["try", "else"]):
        raise RefusalError(
            f"the `{was}` statement would be left with only {', '.join(f'`{word}`' for word in keywords)}",
            "Replace the whole statement, with `$$$BODY` for the statements to keep.",
            (node.source.excerpt("in", node.origin.start, node.origin.end),),
        )
    return (node,)


def _ordered_arguments(node: Node) -> Nodes:
    """Positional arguments come first, and keywords that stay keep their order."""
    arguments = list(node.slots["arguments"])
    kinds = [item.kind for item in arguments]
    first = next((index for index, item in enumerate(arguments) if is_trailing(item)), len(kinds))
    unpack = kinds.index("Unpack") if "Unpack" in kinds else len(kinds)
    if set(kinds[first:]) - {"Keyword", "Unpack", "Starred"} or "Starred" in kinds[unpack:]:
        arguments.sort(key=is_trailing)
    was = {item: index for index, item in enumerate(node.origin.slots["arguments"])}
    if not node.origin.source.is_recipe:
        staying = [item for item in arguments if item.origin in was and is_trailing(item)]
        in_order, moved = iter(sorted(staying, key=lambda item: was[item.origin])), set(staying)
        arguments = [next(in_order) if item in moved else item for item in arguments]
    return tuple(arguments)
