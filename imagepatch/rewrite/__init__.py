"""Source rewriting, bytes in and bytes out. Knows nothing of images."""

from imagepatch.rewrite.check.assertions import check_assertion
from imagepatch.rewrite.check.faults import unbound_names
from imagepatch.rewrite.check.safety_net import review, same_tree
from imagepatch.rewrite.diff.hunks import apply_hunks
from imagepatch.rewrite.diff.lines import differences, excerpt_of, shared_ends, split_lines
from imagepatch.rewrite.diff.unified import FileDiff, diff_bytes, parse_diff, unified_diff
from imagepatch.rewrite.editing import apply_diff, apply_edit, load_codemods, validate
from imagepatch.rewrite.edits import (
    ANYWHERE,
    AddImport,
    Assertion,
    Codemod,
    Count,
    Delete,
    EditError,
    Insert,
    Replace,
    ReplaceText,
    SourceEdit,
    StructuralEdit,
    Where,
    among,
)
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.match.scopes import named
from imagepatch.rewrite.match.search import find
from imagepatch.rewrite.match.validation import check_edit, sought
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.memory import MATCHING, remembered
from imagepatch.rewrite.places import Sought, places_of
from imagepatch.rewrite.results import EditResult, Finding, RefusalError
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import Document, read
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.positions import first_part, lines_of, opening_token, source_of, text_of
from imagepatch.rewrite.syntax.prose import prose_in
from imagepatch.rewrite.syntax.source import LINE_BREAK, Source, Token, indent_of, tokens
from imagepatch.rewrite.syntax.view import (
    COMMA_SLOTS,
    LINE_SLOTS,
    Node,
    Nodes,
    changed,
    clauses,
    defines,
    header,
    is_expression,
    kind,
    label,
    parent,
    slots,
    walk,
)
from imagepatch.rewrite.text import replace_text

__all__ = [
    "ANYWHERE",
    "COMMA_SLOTS",
    "LINE_BREAK",
    "LINE_SLOTS",
    "MATCHING",
    "AddImport",
    "Assertion",
    "Codemod",
    "Count",
    "Delete",
    "Document",
    "EditError",
    "EditResult",
    "FileDiff",
    "Finding",
    "Insert",
    "Node",
    "Nodes",
    "RefusalError",
    "Replace",
    "ReplaceText",
    "Sought",
    "Source",
    "SourceEdit",
    "StructuralEdit",
    "Token",
    "Where",
    "among",
    "apply_diff",
    "apply_edit",
    "apply_hunks",
    "changed",
    "check_assertion",
    "check_edit",
    "clauses",
    "deep_code",
    "defines",
    "diff_bytes",
    "differences",
    "excerpt_of",
    "find",
    "find_work",
    "first_part",
    "header",
    "indent_of",
    "is_expression",
    "kind",
    "label",
    "lines_of",
    "load_codemods",
    "named",
    "opening_token",
    "parent",
    "parse_diff",
    "places_of",
    "prose_in",
    "read",
    "read_pattern",
    "remembered",
    "replace_text",
    "review",
    "same",
    "same_tree",
    "shared_ends",
    "slots",
    "sought",
    "source_of",
    "split_lines",
    "text_of",
    "tokens",
    "unbound_names",
    "unified_diff",
    "validate",
    "walk",
]
