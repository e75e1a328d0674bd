"""Judges a codemod's output by `ast`, a parser that had no part in writing it."""

import re
from collections import Counter

from imagepatch.rewrite.check.intended import intended_tree
from imagepatch.rewrite.edits import Delete, StructuralEdit
from imagepatch.rewrite.match.change import Work
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.results import CHECK_THE_CODE, RefusalError
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import Document, describe, read
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.positions import excerpt, excerpts
from imagepatch.rewrite.syntax.source import Source, lines_in, shared_lines
from imagepatch.rewrite.syntax.view import Node

_MAYBE_COMMENT = re.compile(r"#[^#\r\n]*")


def confirm(edit: StructuralEdit, work: Work, intended: Node, before: Document, content: bytes) -> None:
    shown = excerpts("at", work.places, 3)
    try:
        output = read(content)
    except SyntaxError as error:
        wrote = (error.text or "").strip()[:200]
        message = f"the result is not valid Python: {describe(error)}" + (f": `{wrote}`" if wrote else "")
        raise RefusalError(message, CHECK_THE_CODE, shown) from error
    with deep_code():
        if not same([output.tree], [intended]):
            message = "Python would read the result as other code than was asked for"
            raise RefusalError(message, CHECK_THE_CODE, shown)
        if not isinstance(edit, Delete):
            _check_comments(before.source, output.source)
        again = find_work(edit, output.tree)
        if again.todo and not same([intended_tree(output.tree, again.todo)], [output.tree]):
            raise RefusalError(
                "the edit, run on its own output, would change it again",
                "Make the pattern tell old code from new: spell out a hole, or add the code around it.",
                excerpts("again", again.places),
            )


def _check_comments(before: Source, after: Source) -> None:
    """The tree has no comments, so it cannot vouch for them. Tokens are slow, and seldom needed."""
    head, tail = shared_lines(before, after)
    was, now = ("".join(each.lines[head : len(each.lines) - tail]) for each in (before, after))
    if Counter(_MAYBE_COMMENT.findall(was)) <= Counter(_MAYBE_COMMENT.findall(now)):
        return
    written = Counter(comment.text.rstrip() for comment in after.comments)
    for comment in before.comments:
        written[comment.text.rstrip()] -= 1
        if written[comment.text.rstrip()] < 0:
            line = len(lines_in(before.text[: comment.end]))
            raise RefusalError(
                "the edit would lose a comment",
                "Take in less of the code around the change, or use a `patch` edit.",
                (excerpt(before, "at", (line, line)),),
            )
