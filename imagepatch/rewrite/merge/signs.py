"""Assertions that may tell one release's code from another's. The caller tries them on both."""

from collections.abc import Iterator, Sequence

from imagepatch.rewrite.edits import Assertion, Where
from imagepatch.rewrite.merge.lines import split_text
from imagepatch.rewrite.merge.moves import Version
from imagepatch.rewrite.merge.statements import DOCSTRING, Statement, shifted, text_at


def signs_of(
    statements: Sequence[Statement], scope: str, whole: bool, lacks: bool = False
) -> list[Assertion]:
    """With `whole`, first all of them together, and their bodies count too."""
    inner = [x for each in statements for x in (each, *(each.walk() if whole else ()))]
    patterns = [text_at(statements, "")] * (whole and not lacks)
    patterns += [shifted(each.text, each.indent, "") for each in inner if each.key != DOCSTRING]
    return [Assertion(each.strip(), lacks, Where(scope or None)) for each in patterns if each.strip()]


def line_signs(lines: Sequence[str], lacks: bool = False) -> list[Assertion]:
    return [Assertion(each, lacks) for each in ("".join(lines), *lines) if each.strip()]


def differing_signs(old: bytes | None, new: bytes, is_python: bool) -> Iterator[Assertion]:
    """For a whole file: what only the new one has, and then what only the old one has."""
    versions = Version("", new), Version("", old)
    for lacks, (one, other) in enumerate((versions, versions[::-1])):
        if is_python:
            known = {(each.path, each.text) for each in other.root.walk()}
            for each in one.root.walk():
                if (each.path, each.text) not in known:
                    yield from signs_of([each], each.parent.path if each.parent else "", False, bool(lacks))
        else:
            lines = set(split_text(other.text))
            yield from (
                Assertion(x, bool(lacks)) for x in split_text(one.text) if x.strip() and x not in lines
            )
