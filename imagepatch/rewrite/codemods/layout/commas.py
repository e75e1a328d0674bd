"""Lists whose items are joined by commas. One with an item a line stays that way, and comments stay put."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import (
    NO_SPACE,
    SPACE,
    Cst,
    Item,
    comments,
    held,
    split_above,
    trailing,
)
from imagepatch.rewrite.codemods.layout.parentheses import grouping, is_bare, regrouped

_DEFAULT = cst.MaybeSentinel.DEFAULT
_PARAMETERS = ("posonly_params", "posonly_ind", "params", "star_arg", "kwonly_params", "star_kwarg")
_STARS: dict[type, Any] = {cst.StarredElement: "*", cst.StarredDictElement: "**"}
_BRACKETS = (("lbracket", "rbracket"), ("lbrace", "rbrace"), ("lpar", "rpar"))
_OPENINGS: dict[type, str] = {cst.Call: "whitespace_before_args", cst.FunctionDef: "whitespace_before_params"}
_ENDINGS: dict[type, str] = {
    cst.Arg: "whitespace_after_arg",
    cst.Param: "whitespace_after_param",
    cst.ParamSlash: "whitespace_after",
}
_ITEMS: dict[type, str] = {
    cst.Call: "args",
    cst.With: "items",
    **dict.fromkeys((cst.List, cst.Tuple, cst.Set, cst.Dict), "elements"),
}


def entries(holder: Cst) -> list[Cst]:
    if isinstance(holder, cst.FunctionDef | cst.Lambda):
        return held(holder.params, _PARAMETERS)
    if isinstance(holder, cst.ClassDef):
        return [*holder.bases, *holder.keywords]
    return held(holder, [_ITEMS.get(type(holder), "names")])


def _breaks(gap: Cst) -> bool:
    return isinstance(gap, cst.ParenthesizedWhitespace)


def _plain(gap: Cst, **changes: Any) -> Cst:
    """A line break to the same indentation, without the comments."""
    return gap.with_changes(**{"first_line": cst.TrailingWhitespace(), "empty_lines": (), **changes})


def _comment_lines(gap: Cst, found: Sequence[cst.Comment]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(gap.indent, gap.last_line, comment) for comment in found]


@dataclass
class _Entry:
    node: Cst
    comma: cst.Comma | None
    before: Cst
    """The whitespace before it."""


class CommaList:
    """A holder's list as entries, each with the gap before it, and the gap before the closing bracket."""

    def __init__(self, holder: Cst, indent_unit: str = "") -> None:
        self.holder, self.unit = holder, indent_unit
        self.brackets = next((pair for pair in _BRACKETS if getattr(holder, pair[0], None)), None)
        if (
            type(holder) in (*_OPENINGS, cst.Lambda)
            or (isinstance(holder, cst.Tuple) and is_bare(holder))
            or (self.brackets and not held(holder, self.brackets))
        ):
            self.brackets = None
        gap = getattr(holder, _OPENINGS[type(holder)]) if type(holder) in _OPENINGS else NO_SPACE
        if self.brackets:
            gap = held(holder, self.brackets[:1])[-1].whitespace_after
        self.entries: list[_Entry] = []
        for node in entries(holder):
            comma = node.comma if isinstance(getattr(node, "comma", None), cst.Comma) else None
            self.entries.append(_Entry(node, comma, gap))
            ending = getattr(node, _ENDINGS[type(node)]) if type(node) in _ENDINGS else NO_SPACE
            gap = comma.whitespace_after if comma and not comma.whitespace_after.empty else ending
        if self.brackets and gap.empty:
            gap = held(holder, self.brackets[1:])[0].whitespace_before
        # The closing bracket counts as one more entry, so that every entry has a next.
        self.entries.append(_Entry(None, None, gap))

    def notes(self, index: int) -> list[cst.Comment]:
        """The comments above an entry and at the end of its line."""
        before, after = (entry.before for entry in self.entries[index : index + 2])
        above = comments(before, skip=["first_line"])
        return above + comments(after.first_line) if _breaks(after) else above

    def changed(self, steps: Sequence[tuple[bool, Item | None]]) -> Cst:
        """Each step says whether an old entry stands there, and what is to stand there now."""
        if len(self.entries) == 1:
            self._fill([item for _, item in steps if item])
            return self._written()
        self._models = [self._line_model(index) for index in range(len(self.entries) - 1)]
        at = passed = 0
        for is_old, item in steps:
            if item is None:
                self._remove(at)
            elif is_old:
                self.entries[at].node = item.node
            elif not at or (item.leads and passed < len(self._models)):
                self._insert_before(at, item, self._models[passed])
            else:
                self._insert_after(at - 1, item, self._models[passed - 1])
            at, passed = at + (item is not None), passed + is_old
        return self._written()

    def _line_model(self, index: int) -> Cst:
        """The gap that starts a line, if new entries beside this one are to have lines of their own."""
        gap, count = self.entries[index].before, len(self.entries) - 1
        if _breaks(gap):
            return gap if 0 < index == count - 1 or _breaks(self.entries[index + 1].before) else None
        is_column = count > 1 and all(_breaks(self.entries[at].before) for at in range(1, count))
        return self.entries[1].before if is_column else None

    def _fill(self, items: list[Item]) -> None:
        closing = self.entries[0]
        gap, comma = closing.before, None
        if items and _breaks(gap):
            closing.before, comma = _plain(gap), cst.Comma()
            gap = gap.with_changes(last_line=cst.SimpleWhitespace(gap.last_line.value + self.unit))
        elif items:
            closing.before = NO_SPACE
        for at, item in enumerate(items):
            if at:
                self._insert_after(at - 1, item, gap if comma else None)
            else:
                self.entries.insert(0, _Entry(item.node, comma, gap))

    def _remove(self, at: int) -> None:
        gone, following = self.entries.pop(at), self.entries[at]
        before, after, is_last = gone.before, following.before, following.node is None
        if _breaks(before) and _breaks(after):
            lines = [
                *before.empty_lines,
                *_comment_lines(before, comments(after.first_line)),
                *after.empty_lines,
            ]
            following.before = after.with_changes(first_line=before.first_line, empty_lines=lines)
        elif comments(before) or not (is_last or comments(after) or (at and _breaks(after))):
            following.before = before
        elif is_last and at and not gone.comma:
            self.entries[at - 1].comma = None
        if len(self.entries) == 1 and not comments(following.before):
            following.before = NO_SPACE

    def _insert_after(self, at: int, item: Item, model: Cst) -> None:
        left, following = self.entries[at : at + 2]
        gap = _plain(model) if model else SPACE
        if model and _breaks(following.before):
            above = _comment_lines(model, item.notes[:-1])
            gap = _plain(model, first_line=following.before.first_line, empty_lines=above)
            note = item.notes[-1] if item.notes else None
            following.before = following.before.with_changes(first_line=trailing(note))
        self.entries.insert(at + 1, _Entry(item.node, left.comma and cst.Comma(), gap))
        left.comma = left.comma or cst.Comma()

    def _insert_before(self, at: int, item: Item, model: Cst) -> None:
        right = self.entries[at]
        gap, right.before = right.before, _plain(model) if model else SPACE
        if model and _breaks(gap):
            apart, above = split_above(gap.empty_lines)
            gap = gap.with_changes(empty_lines=[*apart, *_comment_lines(model, item.notes[:-1])])
            note = item.notes[-1] if item.notes else None
            right.before = _plain(model, first_line=trailing(note), empty_lines=above)
        self.entries.insert(at, _Entry(item.node, cst.Comma(), gap))

    def _written(self) -> Cst:
        holder, nodes = self.holder, []
        if stars := [entry.node for entry in self.entries if isinstance(entry.node, cst.ImportStar)]:
            # It takes no comma and no brackets. Beside other names, the check of the result refuses it.
            return holder.with_changes(names=stars[0], lpar=None, rpar=None)
        opening, closing = self.entries[0].before, NO_SPACE
        for entry, following in zip(self.entries, self.entries[1:], strict=False):
            node, gap = _as_entry(holder, entry.node), following.before
            if self.brackets and following.node is None:
                closing, gap = gap, NO_SPACE
            changes: dict[str, Any] = {
                "comma": entry.comma.with_changes(whitespace_after=gap) if entry.comma else _DEFAULT
            }
            if type(node) in _ENDINGS:
                changes[_ENDINGS[type(node)]] = NO_SPACE if entry.comma else gap
            nodes.append(node.with_changes(**changes))
        changes = {_OPENINGS[type(holder)]: opening} if type(holder) in _OPENINGS else {}
        for name, side, gap, at in zip(
            self.brackets or (), ("after", "before"), (opening, closing), (-1, 0), strict=False
        ):
            marks = held(holder, [name])
            marks[at] = marks[at].with_changes(**{f"whitespace_{side}": gap})
            changes[name] = marks if isinstance(holder, cst.Tuple) else marks[0]
        return _with_entries(holder, nodes, changes)


def _as_entry(holder: Cst, node: Cst) -> Cst:
    """An expression, or an entry of another kind of list, as this list has it."""
    if isinstance(holder, cst.Call | cst.ClassDef):
        stars = _STARS.get(type(node))
        if isinstance(node, cst.Arg):
            return node
        if stars:
            return cst.Arg(node.value, star=stars)
        is_generator = isinstance(node, cst.GeneratorExp) and not node.lpar
        return cst.Arg(regrouped(node, grouping(node)) if is_generator else node)
    if isinstance(node, cst.Arg) and node.star:
        return (cst.StarredElement if node.star == "*" else cst.StarredDictElement)(node.value)
    if isinstance(node, cst.StarredElement) or not isinstance(node, cst.BaseExpression | cst.Slice):
        return node
    if isinstance(holder, cst.Global | cst.Nonlocal) and isinstance(node, cst.Name):
        # libcst refuses even provisional parentheses here.
        return cst.NameItem(node.with_changes(lpar=(), rpar=()))
    wrappers: dict[type, Any] = {cst.With: cst.WithItem, cst.FunctionDef: cst.Param, cst.Lambda: cst.Param}
    return wrappers.get(type(holder), cst.Element if hasattr(holder, "elements") else cst.ImportAlias)(node)


def _with_entries(holder: Cst, nodes: list[Cst], changes: dict[str, Any]) -> Cst:
    if isinstance(holder, cst.FunctionDef | cst.Lambda):
        if isinstance(holder, cst.Lambda) and not (nodes and entries(holder)):
            changes["whitespace_after_lambda"] = _DEFAULT
        return holder.with_changes(params=_parameters(nodes), **changes)
    if isinstance(holder, cst.ClassDef):
        if not nodes and not any(map(comments, changes.values())):
            changes = {"lpar": _DEFAULT, "rpar": _DEFAULT}
        cut = next((at for at, node in enumerate(nodes) if node.keyword or node.star == "**"), len(nodes))
        return holder.with_changes(bases=nodes[:cut], keywords=nodes[cut:], **changes)
    if isinstance(holder, cst.Set) and all(isinstance(node, cst.BaseDictElement) for node in nodes):
        return cst.Dict(nodes, lpar=holder.lpar, rpar=holder.rpar, **changes)
    if isinstance(holder, cst.Tuple) and not nodes and is_bare(holder):
        return cst.Tuple([])
    return holder.with_changes(**{_ITEMS.get(type(holder), "names"): nodes}, **changes)


def _parameters(nodes: list[Cst]) -> cst.Parameters:
    found: dict[str, Any] = {"params": [], "kwonly_params": []}
    for node in nodes:
        if isinstance(node, cst.ParamSlash):
            found |= {"posonly_params": found["params"], "posonly_ind": node, "params": []}
        elif isinstance(node, cst.ParamStar) or getattr(node, "star", None) in ("*", "**"):
            found["star_kwarg" if getattr(node, "star", None) == "**" else "star_arg"] = node
        else:
            found["kwonly_params" if "star_arg" in found else "params"].append(node)
    return cst.Parameters(**found)
