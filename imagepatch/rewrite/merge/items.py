"""Merging within one statement that both sides changed: its arguments, parameters, entries and imports."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from imagepatch.rewrite.merge.lines import merged_lines, regions
from imagepatch.rewrite.merge.statements import STRING, Statement, parsed, shifted, words_of

LINE_WIDTH = 88
_TOKEN = re.compile(rf"{STRING}|#[^\n]*|[][(){{}},]", re.DOTALL)
_SIGNIFICANT = re.compile(rf"({STRING}|\w+|[^\s#\\])|#[^\n]*", re.DOTALL)
_ITEM = re.compile(r"((?:\s|#[^\n]*)*)(.*?)((?:\s|(?<=\s)#[^\n\"']*)*)", re.DOTALL)
_DECORATED = re.compile(r"^(?=[ \t]*(?:async|def|class)\s)", re.MULTILINE)
_LABEL = re.compile(rf"(\w+|{STRING})\s*(:|=(?!=))", re.DOTALL)


class _ClashError(Exception):
    """Both sides changed the same item."""


class _Item(NamedTuple):
    before: str
    code: str
    after: str

    @property
    def label(self) -> str:
        """A keyword, a parameter's name or a key."""
        return found[1].replace("'", '"') if (found := _LABEL.match(self.code)) else ""


def merged_statement(old: Statement, fixed: Statement, upstream: Statement) -> str | None:
    """Upstream's text with the fix's change, or None for a conflict."""
    base, ours = (shifted(each.text, each.indent, upstream.indent) for each in (old, fixed))
    if upstream.key == old.key:
        return merged_lines(base, ours, upstream.text) or ours
    if old.keyword == fixed.keyword == upstream.keyword == "import":
        return _merged_import(old, fixed, upstream)
    sides = base, ours, upstream.text
    if len({re.sub(STRING, '""', each, flags=re.DOTALL) for each in sides}) == 1 and (
        text := merged_lines(*sides)
    ):
        return text
    parts = [_DECORATED.split(each, 1) if old.name else ["", each] for each in sides]
    decorators = merged_lines(*(each[0] for each in parts))
    try:
        text = "" if decorators is None else decorators + _merged(*(each[-1] for each in parts))
    except (_ClashError, RecursionError):
        return None
    return text if text and parsed(text.strip())[1] else None


def _merged_import(old: Statement, fixed: Statement, upstream: Statement) -> str | None:
    """The names are a set. Where they come from is code like any other."""
    sides = [each.tree.body[0] for each in (old, fixed, upstream) if each.tree and len(each.tree.body) == 1]
    if len(sides) < 3 or not all(isinstance(each, ast.ImportFrom) for each in sides):
        return None
    base, ours, theirs = ([ast.unparse(alias) for alias in vars(each)["names"]] for each in sides)
    names = [name for name in theirs if name in ours or name not in base]
    names += [name for name in ours if name not in base and name not in theirs]
    if names == theirs:
        return upstream.text
    head = f"{upstream.indent}{upstream.key.partition(' import ')[0]} import "
    if len(head + ", ".join(names)) <= LINE_WIDTH and "(" not in upstream.text:
        return f"{head}{', '.join(names)}\n" if names else None
    listed = "".join(f"{upstream.indent}    {name},\n" for name in names)
    return f"{head}(\n{listed}{upstream.indent})\n" if names else None


def _key(code: str) -> str:
    text = " ".join(filter(None, _SIGNIFICANT.findall(code)))
    return re.sub(r" ,(?= [])}])", "", text)


def _merged(old: str, fixed: str, upstream: str) -> str:
    """Where both changed a piece of code, the two changes must lie in different items of its brackets."""
    if _key(fixed) in (_key(old), _key(upstream)):
        return upstream
    if _key(old) == _key(upstream):
        return fixed
    # Where both alter code that has no keyword or key, that may be one repair, made twice.
    if all(Counter(_operands(old)) - Counter(_operands(each)) for each in (fixed, upstream)):
        raise _ClashError
    sides = [_split(each) for each in (old, fixed, upstream)]
    if len({tuple(map(_key, frame)) for frame, _ in sides}) > 1 or not sides[0][1]:
        raise _ClashError
    frame = sides[2][0]
    lists = zip(frame[:-1], *(groups for _, groups in sides), strict=True)
    groups = (_merged_items(opening[-1], *each) for opening, *each in lists)
    return frame[0] + "".join(group + rest for group, rest in zip(groups, frame[1:], strict=True))


def _operands(code: str) -> Iterator[str]:
    frame, groups = _split(code)
    yield from map(_key, frame)
    for item in (x for group in groups for x in group if x.code and not x.label):
        yield from _operands(item.code)


def _split(code: str) -> tuple[list[str], list[list[_Item]]]:
    """The text around the outermost brackets, and the items in each. The last is empty after a last comma."""
    frame: list[str] = []
    groups: list[list[_Item]] = []
    depth = start = 0
    for token in _TOKEN.finditer(code):
        depth += token[0] in "([{"
        if depth == 1 and token[0] in "([{":
            frame.append(code[start : token.end()])
            groups.append([])
            start = token.end()
        elif depth == 1 and token[0] in ",)]}":
            item = _ITEM.fullmatch(code[start : token.start()])
            assert item
            groups[-1].append(_Item(*item.groups()))
            start = token.end() if token[0] == "," else token.start()
        depth -= token[0] in ")]}"
    return [*frame, code[start:]], groups


def _merged_items(bracket: str, *sides: list[_Item]) -> str:
    old, fixed, result = ([item for item in side if item.code] for side in sides)
    identities = [[item.label or _key(item.code) for item in side] for side in (old, fixed, result)]
    before, after = ({item.label: item.code for item in side if item.label} for side in (old, fixed))
    now = {item.label: item.code for item in result}
    for region in reversed(list(regions(*identities, may_touch=True))):
        parts = old[region.old], fixed[region.fixed], result[region.upstream]
        result[region.upstream] = _spliced(bracket, *parts, before, now)
    # Upstream may have moved an item that the fix removes.
    if (set(identities[0]) - set(identities[1])) & {item.label or _key(item.code) for item in result}:
        raise _ClashError
    for label in before.keys() & after.keys():
        if _key(before[label]) != _key(after[label]):
            code = _merged(before[label], after[label], now.get(label, ""))
            result = [item._replace(code=code) if item.label == label else item for item in result]
    return _laid_out(result, sides[2])


def _spliced(
    bracket: str,
    old: list[_Item],
    fixed: list[_Item],
    upstream: list[_Item],
    before: dict[str, str],
    now: dict[str, str],
) -> list[_Item]:
    base, ours, theirs = ([_key(item.code) for item in side] for side in (old, fixed, upstream))
    # Both add one parameter. With upstream's default it still takes every call that the fix makes.
    if not base and ours == [re.sub(r"^(\w+ : [^=]*) = [^=].*", r"\1", key) for key in theirs]:
        return upstream
    # Upstream may have added the same keyword at another place in the list.
    known = [item for item in fixed if item.label and item.label not in before and item.label in now]
    if any(_key(item.code) != _key(now[item.label]) for item in known):
        raise _ClashError
    if ours == theirs:
        return upstream
    if base == theirs:
        return [item for item in fixed if item not in known or item in upstream]
    if len(old) == len(fixed) == len(upstream) == 1 and not old[0].label:
        return [upstream[0]._replace(code=_merged(old[0].code, fixed[0].code, upstream[0].code))]
    # Where both add at one place, only keywords, and the names or rows of a table, can take either order.
    rows = "" if bracket == "(" else "('\""
    is_order_free = all(item.label or item.code[0] in rows for item in (*fixed, *upstream))
    if not is_order_free or [key for key in ours if key in base] != base:
        raise _ClashError
    added = [x for x in fixed if x not in known and _key(x.code) not in (*base, *theirs)]
    # Rows that begin alike are rivals, and a list that repeats a word is a sequence, such as a command.
    own, others = ({_head(x) for x in side if not x.label and x not in old} for side in (fixed, upstream))
    if added and own & others:
        raise _ClashError
    return upstream + added


def _head(item: _Item) -> str:
    return next(iter(words_of(item.code)), "")


def _laid_out(items: Sequence[_Item], model: Sequence[_Item]) -> str:
    """New items take the layout of those that upstream has."""
    usual = next((item.before for item in reversed(model) if item.code), "")
    gap = usual[usual.rfind("\n") :] if "\n" in usual else " "
    texts = []
    for number, item in enumerate(items):
        is_placed = "\n" in item.before if "\n" in gap else item in model and item is not model[0]
        first = gap if "\n" in gap else re.sub(r"#.*\n\s*", "", model[0].before)
        texts.append((item.before if is_placed and number else gap if number else first) + item.code)
    last = model[-1]
    return ",".join(texts) + (last.after if last.code else "," * bool(items) + last.before)
