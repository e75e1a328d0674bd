"""Lists with an item a line: the statements of a block, and the decorators and clauses of a statement.

While an edit is made every statement has a line of its own, as in `ast`. `SplitLines` marks those that shared
one, and `JoinLines` puts them back together if they still are neighbours.
"""

from collections.abc import Sequence
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import CodeTransformer, Cst, comments, held, own_lines

_DEFAULT = cst.MaybeSentinel.DEFAULT


class Joined(cst.TrailingWhitespace):
    """Ends a statement or a header whose line goes on."""


class Continues(cst.EmptyLine):
    """Stands above a statement that does not start its line."""


class _Vacancy(cst.Pass):
    """Holds the place of a statement that is gone, until its block has seen to its comments."""


def is_simple(node: Cst) -> bool:
    return type(node) is cst.SimpleStatementLine


def vacancy(statement: Cst) -> cst.SimpleStatementLine:
    if is_simple(statement):
        return statement.with_changes(body=[_Vacancy(statement.body[0].semicolon)])  # type: ignore[no-any-return]
    return cst.SimpleStatementLine([_Vacancy()], statement.leading_lines)


def with_ending_of(statement: Cst, other: Cst) -> Cst:
    small = statement.body[0].with_changes(semicolon=other.body[0].semicolon)
    return statement.with_changes(body=[small], trailing_whitespace=other.trailing_whitespace)


def with_above(node: Cst, lines: Sequence[cst.EmptyLine]) -> Cst:
    return node.with_changes(leading_lines=[*lines, *node.leading_lines]) if lines else node


def _attached(row: Sequence[Cst]) -> tuple[list[Cst], list[cst.EmptyLine]]:
    """Gives each loose line in a row to the node below it, and returns those that are left."""
    nodes: list[Cst] = []
    loose: list[cst.EmptyLine] = []
    for node in row:
        if isinstance(node, cst.EmptyLine):
            loose.append(node)
        else:
            nodes.append(with_above(node, loose))
            loose = []
    return nodes, [line for line in loose if not isinstance(line, Continues)]


def block_of(holder: Cst) -> Cst:
    """A `match` has its cases without a block around them, so it is lent one."""
    if isinstance(holder, cst.Match):
        return cst.IndentedBlock(holder.cases, holder.whitespace_after_colon, holder.indent, holder.footer)  # type: ignore[arg-type]
    return holder if isinstance(holder, cst.Module) else holder.body


def with_block(holder: Cst, block: Cst) -> Cst:
    if isinstance(holder, cst.Match):
        layout = {"whitespace_after_colon": block.header, "indent": block.indent, "footer": block.footer}
        return holder.with_changes(cases=block.body, **layout)
    return block if isinstance(holder, cst.Module) else holder.with_changes(body=block)


def with_statements(block: Cst, row: Sequence[Cst]) -> Cst:
    """The row may have loose lines and vacancies. A block that is left empty gets `pass`."""
    kept: list[Cst] = []
    lines: list[cst.EmptyLine] = []
    handed_on, has_statement, was_vacant = False, False, -2
    for at, node in enumerate(row):
        if handed_on and not isinstance(node, cst.EmptyLine):
            own = [line for line in node.leading_lines if not isinstance(line, Continues)]
            node, handed_on = node.with_changes(leading_lines=[*own, *lines]), False
        if not (is_simple(node) and isinstance(node.body[0], _Vacancy)):
            kept.append(node)
            has_statement |= not isinstance(node, cst.EmptyLine)
        elif isinstance(node.trailing_whitespace, Joined):
            lines, handed_on = node.leading_lines, True
        elif not has_statement and not isinstance(block, cst.Module) and _is_last_statement(row, at):
            kept.append(node.with_changes(body=[cst.Pass(node.body[0].semicolon)]))
        elif _continues(node) and kept and isinstance(getattr(kept[-1], "trailing_whitespace", None), Joined):
            kept[-1] = with_ending_of(kept[-1], node)
        else:
            above = [line for line in node.leading_lines if not isinstance(line, Continues)]
            # The blank lines between two statements that both go, go with them.
            kept += above[_count_blank(above) :] if at == was_vacant + 1 else above
            was_vacant = at
            kept += own_lines(comments(node.trailing_whitespace))
    body, loose = _attached(kept)
    return block.with_changes(body=body, footer=[*loose, *block.footer])


def _count_blank(lines: Sequence[cst.EmptyLine]) -> int:
    return next((at for at, line in enumerate(lines) if line.comment), len(lines))


def _is_last_statement(row: Sequence[Cst], at: int) -> bool:
    return all(isinstance(row[index], cst.EmptyLine) for index in range(at + 1, len(row)))


def as_first_clause(statement: Cst) -> Cst:
    """The lines above a statement belong to none of its parts."""
    if not getattr(statement, "decorators", None):
        return statement.with_changes(leading_lines=())
    above = statement.lines_after_decorators
    return statement.with_changes(leading_lines=above, decorators=(), lines_after_decorators=())


def assembled(row: Sequence[Cst], old: Cst) -> list[Cst]:
    """The statement that has these decorators and clauses, in place of an old one, and any loose lines."""
    parts, loose = _attached(row)
    decorators = [part for part in parts if isinstance(part, cst.Decorator)]
    if len(decorators) == len(parts):
        return [vacancy(old), *loose]
    first, *rest = parts[len(decorators) :]
    if isinstance(first, cst.Else):
        block: Cst = first.body
        above = [*old.leading_lines, *first.leading_lines, *own_lines(comments(block.header))]
        head = block.body[0].with_changes(
            leading_lines=[x for x in block.body[0].leading_lines if type(x) is not Continues]
        )
        return [with_above(head, above), *block.body[1:], *block.footer, *loose]
    statement = _with_clauses(first, rest)
    if decorators:
        above = {"leading_lines": decorators[0].leading_lines, "lines_after_decorators": first.leading_lines}  # type: ignore[assignment]
        decorators[0] = decorators[0].with_changes(leading_lines=())
        statement = statement.with_changes(decorators=decorators, **above)  # type: ignore[arg-type]
    return [with_above(statement, old.leading_lines), *loose]


def _with_clauses(first: Cst, rest: list[Cst]) -> Cst:
    if isinstance(first, cst.Try | cst.TryStar):
        handlers = [part for part in rest if not isinstance(part, cst.Else | cst.Finally)]
        orelse, final = (
            next((x for x in rest if isinstance(x, kind)), None) for kind in (cst.Else, cst.Finally)
        )
        has_star = any(isinstance(handler, cst.ExceptStarHandler) for handler in handlers)
        build: Any = cst.TryStar if has_star else cst.Try
        return build(first.body, handlers, orelse, final, first.leading_lines, first.whitespace_before_colon)
    tail = None
    for part in reversed([first, *rest]):
        tail = part.with_changes(orelse=tail) if hasattr(part, "orelse") else part
    return tail


def _continues(statement: Cst) -> bool:
    return any(isinstance(line, Continues) for line in statement.leading_lines)


def _with_bare_blanks(statement: Cst) -> Cst:
    lines = [line if line.comment else line.with_changes(indent=False) for line in statement.leading_lines]
    return statement.with_changes(leading_lines=lines)


class _OfLines(CodeTransformer):
    def on_visit(self, node: cst.CSTNode) -> bool:
        return not is_simple(node) and not isinstance(node, cst.BaseExpression)


class SplitLines(_OfLines):
    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if isinstance(node, cst.SimpleStatementSuite):
            return cst.IndentedBlock(self._split(node, [Continues()]), Joined(node.leading_whitespace))
        if isinstance(
            node, cst.Module
        ):  # or else its blank lines would be indented if they moved into a block
            return node.with_changes(body=[_with_bare_blanks(statement) for statement in node.body])
        if is_simple(node) and len(node.body) > 1:
            return cst.FlattenSentinel(self._split(node, node.leading_lines))
        return node

    def _split(self, line: Cst, above: Sequence[cst.EmptyLine]) -> list[cst.SimpleStatementLine]:
        endings = [*[Joined()] * (len(line.body) - 1), line.trailing_whitespace]
        return [
            cst.SimpleStatementLine([small], [Continues()] if at else above, endings[at])
            for at, small in enumerate(line.body)
        ]


class JoinLines(_OfLines):
    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if not isinstance(updated_node, cst.IndentedBlock | cst.Module):
            return updated_node
        block: Cst = updated_node
        endings = (getattr(node, "trailing_whitespace", None) for node in block.body)
        if Joined not in map(type, (block.header, *endings)) and not any(map(_continues, block.body)):
            return block
        lines: list[Cst] = []
        for node in held(block, ["body"]):
            above = [line for line in node.leading_lines if not isinstance(line, Continues)]
            last = lines[-1] if lines else None
            if (
                is_simple(node)
                and _continues(node)
                and isinstance(getattr(last, "trailing_whitespace", 0), Joined)
            ):
                last = lines.pop()
                node, above = node.with_changes(body=[*last.body, *node.body]), [*last.leading_lines, *above]
            lines.append(node.with_changes(leading_lines=above))
        for at, line in enumerate(lines):
            if isinstance(getattr(line, "trailing_whitespace", None), Joined):
                lines[at] = line.with_changes(
                    body=[*line.body[:-1], line.body[-1].with_changes(semicolon=_DEFAULT)]
                )
        if isinstance(block, cst.Module) or not isinstance(block.header, Joined):
            return block.with_changes(body=lines)
        only = lines[0] if len(lines) == 1 and _continues(block.body[0]) and not block.footer else None
        if only and is_simple(only) and not only.leading_lines:
            return cst.SimpleStatementSuite(only.body, block.header.whitespace, only.trailing_whitespace)
        return block.with_changes(body=lines, header=cst.TrailingWhitespace())
