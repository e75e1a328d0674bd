"""Where an edit has work in a file, without doing it. A file that lacks its words is not even parsed."""

import re
import unicodedata

from imagepatch.rewrite.edits import (
    AddImport,
    Assertion,
    Delete,
    Insert,
    Replace,
    ReplaceText,
    StructuralEdit,
)
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.match.scopes import selected
from imagepatch.rewrite.match.search import find
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import read_or_refuse
from imagepatch.rewrite.syntax.positions import lines_of
from imagepatch.rewrite.text import text_places

Sought = StructuralEdit | ReplaceText | Assertion


def places_of(edit: Sought, source: bytes, path: str, *, done: bool = False) -> list[int]:
    """The first line of each place to change, or with `done` of each that is changed. May refuse the file."""
    if isinstance(edit, ReplaceText):
        return text_places(edit, source, path, done=done)
    if (done and isinstance(edit, Delete)) or not _may_hold(source, _words(edit, done)):
        return []
    tree = read_or_refuse(source, path).tree
    with deep_code():
        if isinstance(edit, Assertion):
            found = find(read_pattern("has", edit.pattern), tree, selected(tree, edit.where))
            places = [place.match.nodes for place in found]
        else:
            work = find_work(edit, tree)
            places = work.done if done else work.places
        return sorted(lines_of(nodes)[0] if nodes else 1 for nodes in places)


def _words(edit: StructuralEdit | Assertion, done: bool) -> set[str]:
    if isinstance(edit, AddImport):
        return set()
    if isinstance(edit, Insert):
        patterns = [edit.anchor, edit.code if done else None]
    else:
        patterns = [edit.replacement if done and isinstance(edit, Replace) else edit.pattern]
    words = {
        word for each in (*patterns, edit.where.inside) if each for word in read_pattern("has", each).words
    }
    return words.union(re.findall(r"\w+", edit.where.scope or ""))


def _may_hold(source: bytes, words: set[str]) -> bool:
    """Python reads identifiers in this normal form. Other words may be spelled in any encoding."""
    text = unicodedata.normalize("NFKC", source.decode(errors="replace"))
    return all(word in text for word in words if word.isascii())
