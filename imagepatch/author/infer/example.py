"""A recipe's example: the file cut down to what its edits need, before and after."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from imagepatch.author.infer.python_edits import derive_edits
from imagepatch.author.infer.spans import span
from imagepatch.formats import Outcome
from imagepatch.rewrite import (
    Document,
    Node,
    Nodes,
    RefusalError,
    ReplaceText,
    SourceEdit,
    apply_edit,
    deep_code,
    indent_of,
    kind,
    label,
    lines_of,
    read,
    remembered,
    review,
    slots,
    source_of,
    text_of,
    tokens,
    unbound_names,
)

MOST_BYTES = 100_000
MOST_LINES_OF_A_FURTHER_EXAMPLE = 60
_SHORT_LIST = 6


def most_example_lines(is_first: bool) -> int:
    return MOST_BYTES if is_first else MOST_LINES_OF_A_FURTHER_EXAMPLE


@remembered
def python_example(before: bytes, after: bytes, path: str, most_lines: int) -> tuple[str, str] | None:
    derivation = derive_edits(before, after, path)
    if derivation.lines_gained > most_lines:
        return None
    document = read(before)
    for text in (_cut_down(document, derivation.lines_used), document.source.text.replace("\r\n", "\n")):
        if text.count("\n") + derivation.lines_gained > most_lines:
            break
        try:
            example = _edited(_with_stand_ins(text, derivation.edits, path), derivation.edits, path)
        except (SyntaxError, RefusalError):
            continue
        if example and not review(example[0].encode(), example[1].encode(), path, derivation.edits).findings:
            return example
    return None


def text_example(before: bytes, edits: Sequence[ReplaceText], path: str) -> tuple[str, str] | None:
    passages = "".join(edit.old.removesuffix("\n") + "\n" for edit in edits)
    return _edited(passages, edits, path) or _edited(before.decode(errors="replace"), edits, path)


def _edited(text: str, edits: Sequence[SourceEdit], path: str) -> tuple[str, str] | None:
    content = text.encode()
    if len(content) > MOST_BYTES:
        return None
    for edit in edits:
        result = apply_edit(edit, content, path)
        if result.outcome is not Outcome.APPLIED:
            return None
        content = result.source
    if any(apply_edit(edit, content, path).outcome is Outcome.APPLIED for edit in edits):
        return None
    return text, content.decode(errors="replace")


def _with_stand_ins(text: str, edits: Sequence[SourceEdit], path: str) -> str:
    """New code may use names whose definitions were cut, and an undefined name would get it rejected."""

    def undefined(code: str) -> set[str]:
        document = read(code.encode())
        with deep_code():
            return set(unbound_names(document.tree, path, document.source.type_names).undefined)

    example = _edited(text, edits, path)
    missing = sorted(undefined(example[1]) - undefined(text)) if example else []
    if not missing:
        return text
    # Below the imports and above all else, where it parts no statements that an edit finds together.
    tree = read(text.encode()).tree
    first = next((node for node in slots(tree)["body"] if not _is_preamble(node)), None)
    at = source_of(tree).starts[lines_of((first,))[0] - 1] if first else len(text)
    return f"{text[:at]}{' = '.join(missing)} = ...  # defined elsewhere\n{text[at:]}"


def _is_preamble(node: Node) -> bool:
    return kind(node) in ("Import", "ImportFrom") or (
        kind(node) == "Expr" and kind(slots(node)["value"][0]) == "Constant"
    )


def _cut_down(document: Document, wanted: set[int]) -> str:
    """Without comments, blank lines, and the statements and list items that hold no wanted line."""
    source = document.source
    lines = dict(enumerate(source.text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1))

    def numbers(node: Node) -> range:
        first, last = lines_of((node,))
        return range(first, last + 1)

    def can_go(node: Node, slot: str, siblings: Nodes) -> bool:
        if slot != "body" and (
            slot not in ("entries", "elements", "names", "arguments") or len(siblings) <= _SHORT_LIST
        ):
            return False
        if not wanted.isdisjoint(rows := numbers(node)):
            return False
        start, end = span(node)
        before, after = (
            source.text[source.starts[rows[0] - 1] : start],
            source.text[end : source.starts[rows[-1]]],
        )
        return not before.strip() and after.strip().removeprefix(",").lstrip()[:1] in "#"

    pending: list[Node] = [document.tree]
    while pending:
        parent = pending.pop()
        for slot, items in slots(parent).items():
            gone = [item for item in items if can_go(item, slot, items)]
            if len(gone) == len(items) and (slot != "body" or _holds_cases(parent)):
                gone = gone[1:]
            for number in (number for item in gone for number in numbers(item)):
                lines.pop(number, None)
            if gone and len(gone) == len(items) and kind(parent) != "Module":
                lines[numbers(gone[0])[0]] = indent_of(text_of(gone[0])) + "..."
            pending += (item for item in items if item not in gone and kind(item) != "JoinedStr")
    kept = [f"{lines[number]}\n" for number in sorted(lines)]
    starts = [0, *accumulate(map(len, kept))]
    code = (token for token in tokens("".join(kept)) if token.text.strip()[:1] not in "#")
    rows = {row for x in code for row in range(bisect_right(starts, x.start) - 1, bisect_left(starts, x.end))}
    return "".join(kept[row] for row in sorted(rows))


def _holds_cases(node: Node) -> bool:
    return kind(node) == "Clause" and label(slots(node)["head"][0]) == "match"
