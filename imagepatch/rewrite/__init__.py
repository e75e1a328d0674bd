"""Source rewriting, bytes in and bytes out. Knows nothing of images."""

from imagepatch.rewrite.check.assertions import check_assertion
from imagepatch.rewrite.check.faults import unbound_names
from imagepatch.rewrite.check.safety_net import review, same_tree
from imagepatch.rewrite.diff.hunks import apply_hunks
from imagepatch.rewrite.diff.lines import differences, split_lines
from imagepatch.rewrite.diff.unified import FileDiff, diff_bytes, parse_diff, unified_diff
from imagepatch.rewrite.document import Document, deep_code, read
from imagepatch.rewrite.editing import apply_edit, validate
from imagepatch.rewrite.edits import (
    ANYWHERE,
    AddImport,
    Assertion,
    Codemod,
    Delete,
    EditError,
    Insert,
    Replace,
    ReplaceText,
    SourceEdit,
    StructuralEdit,
    Where,
)
from imagepatch.rewrite.lexer import Span, outside_brackets
from imagepatch.rewrite.nodes import COMMA_SLOTS, LINE_SLOTS, Node, Nodes, clauses, header, same
from imagepatch.rewrite.patterns import read_pattern
from imagepatch.rewrite.results import EditResult, Finding, RefusalError
from imagepatch.rewrite.scopes import named, spans
from imagepatch.rewrite.search import find
from imagepatch.rewrite.source import LINE_BREAK, Source
from imagepatch.rewrite.structural import check_edit, find_work, sought
from imagepatch.rewrite.text import replace_text

__all__ = [
    "ANYWHERE",
    "COMMA_SLOTS",
    "LINE_BREAK",
    "LINE_SLOTS",
    "AddImport",
    "Assertion",
    "Codemod",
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
    "Source",
    "SourceEdit",
    "Span",
    "StructuralEdit",
    "Where",
    "apply_edit",
    "apply_hunks",
    "check_assertion",
    "check_edit",
    "clauses",
    "deep_code",
    "diff_bytes",
    "differences",
    "find",
    "find_work",
    "header",
    "named",
    "outside_brackets",
    "parse_diff",
    "read",
    "read_pattern",
    "replace_text",
    "review",
    "same",
    "same_tree",
    "sought",
    "spans",
    "split_lines",
    "unbound_names",
    "unified_diff",
    "validate",
]
