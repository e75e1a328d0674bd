"""Changes to the text of a deployment file."""

import json
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from imagepatch.fleet.files.documents import Documents
from imagepatch.recipe import Scalar

_PROPERTIES = re.compile(r"([&!]\S*\s*)*")
_NEEDS_QUOTES = re.compile(r"(?i)[\d.][\d._e+-]*|0[box]\w*|\[.*|true|false|null|yes|no|on|off|y|n")


class Edit(NamedTuple):
    file: str
    start: int
    end: int
    text: str
    says: str
    """How to make it by hand."""
    by_hand: bool = False


Way = tuple[Edit, ...]


def applied(edits: Iterable[Edit], documents: Documents) -> dict[str, str] | None:
    """The new text of each file; None if two edits want one place."""
    ordered = sorted({edit[:4] for edit in edits})
    if any(a[0] == b[0] and (a[2] > b[1] or a[1] == b[1] < a[2]) for a, b in pairwise(ordered)):
        return None
    texts: dict[str, str] = {}
    for file, start, end, text in reversed(ordered):
        old = texts.get(file, documents.texts[file])
        texts[file] = old[:start] + text + old[end:]
    return texts


def set_value(documents: Documents, key: str, node: Scalar, value: str) -> Way:
    """Its anchor, tag and quotes stay."""
    file, start, end = node.span
    old = node.text.strip()
    if old == value:
        return ()
    start += len(_PROPERTIES.match(documents.texts[file], start, end)[0])  # type: ignore[index]
    raw = documents.texts[file][start:end]
    if node.plain:
        text = " " * (not raw) + _bare(value)
    elif old and old in raw:
        start += raw.rindex(old)
        end, text = start + len(old), value
    else:
        text = f"'{value}'" if raw.startswith("'") else json.dumps(value)
    return (_in_file(documents, node, Edit(file, start, end, text, f"set `{key}` to {value}")),)


def add_key(documents: Documents, after: Scalar, key: str, value: str) -> Way:
    """Behind the entry whose value is `after`, and in its style."""
    file, start, end = after.span
    whole = documents.texts[file]
    before = whole[whole.rfind("\n", 0, start) + 1 : start]
    entry = re.search(r"""(["']?)\w+\1 *: *$""", before)
    column = entry.start() if entry else 0
    quote = whole[end - 1] if whole[end - 1] in "\"'" else ""
    mark = entry[1] if entry else ""
    text = f"{mark}{key}{mark}: {quote}{value if quote else _bare(value)}{quote}"
    if before[:column].strip(" -") or re.compile(r"\s*[,}]").match(whole, end):
        text = f", {text}"
    else:
        end += len(re.split(r"[\r\n]", whole[end:], maxsplit=1)[0])
        text = ("\r\n" if "\r\n" in whole else "\n") + " " * column + text
    return (_in_file(documents, after, Edit(file, end, end, text, f"add `{key}: {value}`")),)


def _bare(value: str) -> str:
    return json.dumps(value) if _NEEDS_QUOTES.fullmatch(value) else value


def _in_file(documents: Documents, node: Scalar, edit: Edit) -> Edit:
    """YAML inside a string is edited where the string has the same text."""
    if outer := documents.strings.get(edit.file):
        old = outer.text[edit.start : edit.end]
        file, start, end = outer.span
        places = [
            found.span() for found in re.compile(re.escape(old)).finditer(documents.texts[file], start, end)
        ]
        start, end = places[min(outer.text.count(old, 0, edit.start), len(places) - 1)] if places else (0, 0)
        return _in_file(documents, outer, edit._replace(file=file, start=start, end=end))
    by_hand = edit.file in documents.piped
    return edit._replace(says=f"{edit.says} at {edit.file}:{node.line}", by_hand=by_hand)
