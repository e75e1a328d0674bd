"""A file's code as a recipe has it: unindented, and with holes for long parts that do not matter."""

import tokenize
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from imagepatch.author.infer.alignment import Aligner, size
from imagepatch.author.infer.spans import (
    Span,
    blanked,
    span,
    spills,
    text,
    tokens_in,
    with_parentheses,
    within_brackets,
)
from imagepatch.rewrite import (
    COMMA_SLOTS,
    LINE_BREAK,
    LINE_SLOTS,
    Node,
    Nodes,
    Source,
    clauses,
    header,
    indent_of,
    is_expression,
    kind,
    lines_of,
    slots,
    source_of,
    text_of,
)

Holes = Mapping[Span, str]
NO_HOLES: Holes = {}
LONG_LIST = 60
_GONE = "\0"


class Listing(NamedTuple):
    """A block's statements, or what lies between two brackets."""

    span: Span
    slot: str
    items: Nodes


def pattern(nodes: Nodes, slot: str, holes: Holes = NO_HOLES) -> str:
    return _run(nodes, slot, holes, None)


def new_code(nodes: Nodes, slot: str, replaced: Nodes, holes: Holes = NO_HOLES) -> str:
    """With its comments, but for those of the code that it replaces, which stay by themselves."""
    source, (start, end) = source_of(nodes[0]), _with_comments(nodes)
    old_comments = set()
    if replaced and "#" in blanked(source, start, end, tuple(holes)):
        found = tokens_in(source_of(replaced[0]), *_with_comments(replaced))
        old_comments = {each.text for each in found if each.type == tokenize.COMMENT}
    return _run(nodes, slot, holes, old_comments)


def outlines(node: Node, slot: str) -> list[str]:
    """Patterns that point at a node, from the one that says least about it."""
    if kind(node) == "Compound":
        node, slot = clauses(node)[0], "parts"
    if kind(node) == "Clause":
        node = header(node)
    texts = [pattern((node,), slot, anonymous_holes((node,))), pattern((node,), slot)]
    if kind(node) in ("Assign", "AnnAssign", "Keyword", "Entry") and size([node]) > LONG_LIST:
        for value in slots(node)["value"]:
            texts.insert(0, pattern((node,), slot, {with_parentheses(value): "$_"}))
    return list(dict.fromkeys(texts))


def anonymous_holes(nodes: Nodes, longer_than: int = LONG_LIST) -> Holes:
    return _outermost({listing.span: "$$$_" for listing in _listings(nodes, longer_than)})


def shared_holes(old: Nodes, new: Nodes, aligner: Aligner) -> tuple[Holes, Holes]:
    """Holes for the long lists that the new code takes over unchanged."""
    unused = {(each.slot, aligner.shapes(each.items)): each.span for each in _listings(new, LONG_LIST)}
    old_holes: dict[Span, str] = {}
    new_holes: dict[Span, str] = {}
    for listing in _listings(old, LONG_LIST):
        kept = unused.pop((listing.slot, aligner.shapes(listing.items)), None)
        if kept and not _overlaps(listing.span, old_holes) and not _overlaps(kept, new_holes):
            name = "$$$BODY" if listing.slot == "body" else "$$$ITEMS"
            old_holes[listing.span] = new_holes[kept] = name + (str(len(old_holes) + 1) if old_holes else "")
    return old_holes, new_holes


def _listings(nodes: Nodes, longer_than: int) -> Iterator[Listing]:
    """Outer ones come before those within them."""
    pending = list(reversed(nodes))
    while pending:
        node = pending.pop()
        if (
            kind(node) == "JoinedStr"
            or len((text_of if kind(node) in ("Clause", "Header") else text)(node)) <= longer_than
        ):
            continue
        pending += reversed([child for items in slots(node).values() for child in items])
        for slot, items in slots(node).items():
            if items and slot in COMMA_SLOTS | {"body"} and slot != "contexts" and size(items) > longer_than:
                if slot in ("body", "names"):
                    yield Listing((span(items[0])[0], span(items[-1])[1]), slot, items)
                elif kind(node) != "Lambda" and (inner := within_brackets(node)):
                    yield Listing(inner, slot, items)


def _overlaps(new: Span, holes: Holes) -> bool:
    return any(start < new[1] and new[0] < end for start, end in holes)


def _outermost(holes: Holes) -> Holes:
    kept: dict[Span, str] = {}
    for hole, name in holes.items():
        if not _overlaps(hole, kept):
            kept[hole] = name
    return kept


def _with_comments(nodes: Nodes) -> Span:
    """Some code, with the comments right above it and at the end of its line."""
    source, (first, last) = source_of(nodes[0]), lines_of(nodes)
    start, end = span(nodes[0])[0], span(nodes[-1])[1]
    indent = source.text[source.starts[first - 1] : start]
    while first > 1 and not indent.strip() and source.lines[first - 2].startswith(f"{indent}#"):
        first -= 1
        start = source.starts[first - 1] + len(indent)
    rest = LINE_BREAK.split(source.text[end : source.starts[last] + 500], maxsplit=1)[0]
    return start, end + len(rest) * rest.lstrip(" \t;").startswith("#")


def _run(nodes: Nodes, slot: str, holes: Holes, dropped_comments: set[str] | None) -> str:
    source = source_of(nodes[0])
    if slot in LINE_SLOTS or kind(nodes[0]) == "Header":
        whole = (span(nodes[0])[0], span(nodes[-1])[1]) if dropped_comments is None else _with_comments(nodes)
        return _text(source, whole, holes, dropped_comments)
    items = []
    for node in nodes:
        code = text(node) if kind(node) == "Name" else _text(source, span(node), holes, dropped_comments)
        is_bare = kind(node) == "Tuple" and not within_brackets(node)
        items.append(f"({code})" if is_expression(node) and (is_bare or spills(node)) else code)
    return (",\n" if size(nodes) > LONG_LIST else ", ").join(items)


def _text(source: Source, within: Span, holes: Holes, dropped_comments: set[str] | None) -> str:
    """`dropped_comments` of None drops them all."""
    start, end = within
    cuts = [(*hole, name) for hole, name in holes.items() if start <= hole[0] < end]
    found = tokens_in(source, start, end, tuple(cut[:2] for cut in cuts))
    for comment in (token for token in found if token.type == tokenize.COMMENT):
        if dropped_comments is None or comment.text in dropped_comments:
            cuts.append((comment.start, comment.end, _GONE))
    row = bisect_right(source.starts, start)
    indent = len(indent_of(source.lines[row - 1]))
    for at in range(row, bisect_left(source.starts, end)):
        line = source.starts[at]
        is_in_string = found[bisect_left(found, line, key=lambda token: token.start) - 1].end > line
        if not is_in_string:
            cuts.append((line, line + min(len(indent_of(source.lines[at])), indent), ""))
    pieces: list[str] = []
    for first, last, new in sorted(cuts, key=lambda cut: (cut[0], bool(cut[2]), -cut[1])):
        if first >= start:
            pieces += source.text[start:first], new
            start = last
    lines = LINE_BREAK.split("".join([*pieces, source.text[start:end]]))
    kept = (line[:-1].rstrip() if line.endswith(_GONE) else line for line in lines if line.strip() != _GONE)
    return "\n".join(kept).strip()
