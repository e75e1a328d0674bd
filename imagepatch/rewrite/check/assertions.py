"""Whether a file has, or lacks, a pattern."""

from imagepatch.rewrite.check.drift import located, missing_scope, not_found, places
from imagepatch.rewrite.edits import Assertion, EditError
from imagepatch.rewrite.match.pattern import Pattern, read_pattern
from imagepatch.rewrite.match.scopes import check_where, selected
from imagepatch.rewrite.match.search import find
from imagepatch.rewrite.results import Finding, RefusalError
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import Document, read_or_refuse
from imagepatch.rewrite.syntax.positions import excerpts


def validate_assertion(assertion: Assertion) -> Pattern:
    check_where(assertion.where)
    if assertion.lacks and assertion.count is not None:
        raise EditError("count", "`lacks` takes no `count`", "Use `has` with `count`.")
    return read_pattern("lacks" if assertion.lacks else "has", assertion.pattern)


def check_assertion(assertion: Assertion, source: bytes, path: str) -> Finding | None:
    """None if it holds. In a scope that is missing, or a file that cannot be read, none does."""
    pattern = validate_assertion(assertion)
    try:
        document = read_or_refuse(source, path)
        with deep_code():
            return _check(assertion, pattern, document, path)
    except RefusalError as refusal:
        return refusal.finding


def _check(assertion: Assertion, pattern: Pattern, document: Document, path: str) -> Finding | None:
    tree, where = document.tree, assertion.where
    scopes = selected(tree, where)
    if not scopes:
        return missing_scope(tree, where, path, pattern)
    found = [place.match.nodes for place in find(pattern, tree, scopes)]
    wanted = 0 if assertion.lacks else assertion.count
    if len(found) == wanted or (found and wanted is None):
        return None
    if not found:
        finding = not_found(tree, where, path, pattern)
        return Finding(
            finding.message,
            finding.hint.partition(", or add `fixed_when`")[0].rstrip(".") + ".",
            finding.excerpts,
        )
    message = (
        f"{pattern} is in {places(len(found))} {located(where, path)}, and must be in {wanted or 'none'}"
    )
    hint = "Change the edits, or narrow the assertion with `in` or `inside`."
    return Finding(message, hint, excerpts("found", found))
