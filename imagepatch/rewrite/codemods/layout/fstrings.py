"""New code in an f-string, written so that Python 3.8 reads it: on one line, and in other quotes."""

from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import SPACE, Cst, code_of, comments
from imagepatch.rewrite.codemods.layout.parentheses import Settle, printed
from imagepatch.rewrite.results import RefusalError

_QUOTED: dict[type, list[str]] = {cst.SimpleString: ["value"], cst.FormattedString: ["start", "end"]}


def with_fitting_fields(old: Cst, new: Cst) -> Cst:
    """`new` is the f-string `old` with other expressions in some of its fields."""
    if isinstance(new, cst.ConcatenatedString):
        sides = {
            side: with_fitting_fields(getattr(old, side), getattr(new, side)) for side in ("left", "right")
        }
        return new.with_changes(**sides)
    if not isinstance(new, cst.FormattedString | cst.TemplatedString):
        return new
    return new.with_changes(parts=_fitted(old.parts, Settle().run(new).parts, new.end))


def _fitted(olds: Cst, news: Cst, quote: str) -> list[Cst]:
    return [
        _field(old, new, quote) if hasattr(new, "expression") else new
        for old, new in zip(olds, news, strict=True)
    ]


def _field(old: Cst, new: Cst, quote: str) -> Cst:
    if new.format_spec:
        new = new.with_changes(format_spec=_fitted(old.format_spec, new.format_spec, quote))
    was, code = (printed(code_of(field.expression)) for field in (old, new))
    if code == was:
        return new
    if new.equal:
        raise RefusalError(
            f"`{{{was}=}}` prints its own code, so the edit would change the string's text",
            "Replace the whole string.",
        )
    if quote not in was and "\\" not in was:  # or else the file needs 3.12 as it is
        expression = new.expression if comments(new) else new.expression.visit(_Requote(quote))
        new, code = new.with_changes(expression=expression), printed(code_of(expression))
        if quote in code or "\\" in code or comments(expression) or (len(quote) == 1 and "\n" in code):
            raise RefusalError(
                f"`{code.splitlines()[0]}` cannot stand in an f-string before Python 3.12",
                "Replace the whole string, or give the value a name first.",
            )
    if code.startswith("{") and new.whitespace_before_expression.empty:
        return new.with_changes(whitespace_before_expression=SPACE, whitespace_after_expression=SPACE)
    return new


class _Requote(cst.CSTTransformer):
    def __init__(self, quote: str) -> None:
        self.quote, self.other = quote, "'" if quote[0] == '"' else '"'

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not isinstance(node, cst.LeftParen | cst.RightParen | cst.FormattedString)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.BaseParenthesizableWhitespace) and "\n" in code_of(node):
            return SPACE if len(self.quote) == 1 else node
        names = _QUOTED.get(type(node), [])
        if names and self.quote in code_of(node) and self.other not in code_of(node):
            return node.with_changes(
                **{x: getattr(node, x).replace(self.quote[0], self.other) for x in names}
            )
        return node
