"""The statements of a file that a change may bear on. The safety net need not read the others."""

import ast
import keyword
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from imagepatch.rewrite.check.faults import with_fields
from imagepatch.rewrite.diff.lines import differences
from imagepatch.rewrite.syntax.document import Document, parse
from imagepatch.rewrite.syntax.names import Definition, Function, bound_in, read_in
from imagepatch.rewrite.syntax.positions import own_lines, text_of
from imagepatch.rewrite.syntax.source import shared_lines
from imagepatch.rewrite.syntax.view import Node, defines, view

_GLOBAL = re.compile(r"global([\s\\][\w\s,\\\x80-\U0010ffff]*)")
_WORD = re.compile(r"[\w\x80-\U0010ffff]+")
_FAR_REACHING = re.compile(r"import[\s\\]*\*|__future__|__all__|\b(raise|while|_?exit|abort)\b")
"""A statement with one of these may bear on code that shares no name with it."""
_far_reaching = lru_cache(maxsize=512)(_FAR_REACHING.search)
_KEYWORDS = frozenset(keyword.kwlist)
_NONE = ast.Constant(None, lineno=1, col_offset=0)


class Trees(NamedTuple):
    old: ast.Module
    new: ast.Module
    unrelated: frozenset[str] = frozenset()
    """Names that the change has nothing to do with, and whose definitions may be left out."""


@lru_cache(maxsize=1)
def code_to_clear(old: Document, new: Document) -> Trees:
    """Enough to show that there is no new fault."""
    is_plain = old.content and not (old.source.newer_lines or new.source.newer_lines)
    if is_plain or _is_in_one_function(old, new):
        return _Change(old.tree, new.tree, keeps_readers=False).trees()
    return Trees(old.tree, new.tree)


def code_to_judge(old: Document, new: Document) -> Trees:
    """Enough to tell whether a fault is new."""
    if _is_in_one_function(old, new):
        return _Change(old.tree, new.tree, keeps_readers=True).trees()
    return Trees(old.tree, new.tree)


class _Change:
    def __init__(self, old: ast.Module, new: ast.Module, keeps_readers: bool) -> None:
        self._whole, self._keeps_readers = Trees(old, new), keeps_readers
        self.statements: set[Node] = set()
        self._classes: set[Node] = set()
        """Those around the changed statements."""
        self._namesakes: set[str] = set()
        """A definition of one of these may have come to replace another."""
        self._lost: set[str] = set()
        """Names that may be bound no longer."""
        self.others: set[str] = set()
        self._compare(old, new)
        self.words = self._namesakes.union(*(_words(text_of(node)) for node in self.statements))

    def trees(self) -> Trees:
        if any(_globals(text_of(node)) or _reaches_far(node) for node in self.statements):
            return self._whole
        old, new = self.pruned(self._whole.old), self.pruned(self._whole.new)
        return Trees(old, new, frozenset(self.others - self.words))

    def _compare(self, old: Any, new: Any) -> None:
        for start, end, new_start, new_end in differences(_texts(old), _texts(new)):
            olds, news = old.body[start:end], new.body[new_start:new_end]
            self._namesakes |= bound_in(olds + news)
            if list(map(defines, olds)) != list(map(defines, news)):
                self._note(olds, news)
                continue
            for was, now in zip(olds, news, strict=True):
                if isinstance(was, ast.ClassDef) and _head(was) == _head(now):
                    self._classes |= {was, now}
                    self.others |= read_in([now])
                    self._compare(was, now)
                else:
                    self._note([was], [now], stays=defines(was))

    def _note(self, olds: list[Node], news: list[Node], stays: str | None = None) -> None:
        self.statements.update(olds, news)
        self._namesakes |= read_in(olds) - read_in(news if stays else [])
        may_unbind = [x for x in news if not isinstance(x, Definition | ast.Import | ast.ImportFrom)]
        self._lost |= bound_in(olds + may_unbind) - {stays}

    def pruned(self, holder: Any) -> Any:
        body = []
        for node in holder.body:
            if node in self._classes:
                body.append(self.pruned(node))
            elif node in self.statements:
                body.append(node)
            elif self._is_related(node):
                body.append(node)
                self.others |= _words(text_of(node))
            elif (name := defines(node)) and name in self.words:
                target = ast.copy_location(ast.Name(name, ast.Store()), node)
                body.append(ast.copy_location(ast.Assign([target], _NONE), node))
            elif not body:  # so that a later string is no docstring
                body.append(ast.copy_location(ast.Pass(), node))
        return with_fields(holder, body=body)

    def _is_related(self, node: Node) -> bool:
        text = text_of(node)
        if name := defines(node):
            is_user = self._lost and not self._lost.isdisjoint(_words(text))
            return bool(name in self._namesakes or is_user or self.words & _globals(text))
        if isinstance(node, ast.Expr) or _reaches_far(node):  # an expression may be the docstring
            return True
        if self.words.isdisjoint(_words(text)):
            return False
        if self._keeps_readers or not (isinstance(node, ast.Assign | ast.AnnAssign) and own_lines(node)):
            return True
        return bool(self._namesakes & _words(text) or self.words & _assigned(text))


def _texts(holder: Any) -> list[tuple[int, str]]:
    view(holder)  # which tells each statement its parent
    return [(node.col_offset, text_of(node)) for node in holder.body]


def _head(node: Node) -> str:
    return ast.dump(with_fields(node, body=[]))


def _reaches_far(node: Node) -> bool:
    return not isinstance(node, Definition) and bool(_far_reaching(text_of(node)))


@lru_cache(maxsize=512)
def _words(text: str) -> frozenset[str]:
    return frozenset(unicodedata.normalize("NFKC", x) for x in set(_WORD.findall(text))) - _KEYWORDS


@lru_cache(maxsize=512)
def _globals(text: str) -> set[str]:
    """The names that it declares `global`, and perhaps more."""
    found = (x for x in _GLOBAL.finditer(text) if text[: x.start()].rstrip(" \t\f")[-1:] in "\r\n:;")
    return {word for each in found for word in _words(each[1])}


@lru_cache(maxsize=512)
def _assigned(text: str) -> set[str]:
    return bound_in(parse(text.lstrip()).body)


def _is_in_one_function(old: Document, new: Document) -> bool:
    head, tail = shared_lines(old.source, new.source)
    return all(_in_function(each.tree, head, len(each.source.lines) - tail) for each in (old, new))


def _in_function(holder: Any, head: int, end: int) -> bool:
    """Whether a function or method starts by line `head` and lasts to line `end`."""
    return any(
        isinstance(node, Function) or (isinstance(node, ast.ClassDef) and _in_function(node, head, end))
        for node in holder.body
        if node.lineno <= head <= end <= node.end_lineno
    )
