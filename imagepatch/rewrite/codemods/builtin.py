"""Runs the transformer of a structural edit on a file."""

from collections.abc import Sequence
from dataclasses import replace

import libcst as cst

from imagepatch.rewrite.codemods.delete import DeleteTransformer
from imagepatch.rewrite.codemods.insert import InsertTransformer
from imagepatch.rewrite.codemods.layout.basics import split_above
from imagepatch.rewrite.codemods.layout.lines import JoinLines, with_above
from imagepatch.rewrite.codemods.layout.margins import realigned
from imagepatch.rewrite.codemods.layout.parentheses import Settle, printed
from imagepatch.rewrite.codemods.links import for_editing, link, parse_module
from imagepatch.rewrite.codemods.outline import Outline
from imagepatch.rewrite.codemods.replace import ReplaceTransformer
from imagepatch.rewrite.codemods.transformer import EditTransformer
from imagepatch.rewrite.edits import AddImport, Delete, Insert, Replace, StructuralEdit
from imagepatch.rewrite.match.change import Change, Work
from imagepatch.rewrite.match.matcher import Match
from imagepatch.rewrite.results import CHECK_THE_CODE, RefusalError
from imagepatch.rewrite.syntax.depth import USE_A_PATCH, on_large_stack
from imagepatch.rewrite.syntax.document import Document
from imagepatch.rewrite.syntax.positions import excerpts

_TRANSFORMERS: dict[type, type[EditTransformer]] = {
    Replace: ReplaceTransformer,
    Insert: InsertTransformer,
    Delete: DeleteTransformer,
    # libcst's own `AddImportsVisitor` merges and sorts imports, which changes lines that no recipe names.
    AddImport: InsertTransformer,
}


def rewritten(edit: StructuralEdit, document: Document, work: Work) -> str:
    """The file's text with the work done. The caller confirms it."""
    shown = excerpts("at", work.places, 3)
    try:
        return on_large_stack(lambda: _transformed(_TRANSFORMERS[type(edit)], document, work.todo))
    except cst.ParserSyntaxError as error:
        raise RefusalError(
            f"libcst cannot read the code to change: {error.message}", USE_A_PATCH, shown
        ) from error
    except (cst.CSTValidationError, cst.CSTLogicError, AttributeError, TypeError, ValueError) as error:
        # libcst raises any of these for a node where it cannot stand, such as a keyword argument in a list.
        raise RefusalError(f"the result is not valid Python: {error}", CHECK_THE_CODE, shown) from error


def _transformed(transformer: type[EditTransformer], document: Document, changes: Sequence[Change]) -> str:
    changes = list(map(_without_anchor, changes))
    outline = Outline(document.tree, changes)
    module = for_editing(_with_own_comments(parse_module(outline.text)))
    if "\n" + module.default_indent not in outline.text:  # no block is left to tell it
        module = module.with_changes(default_indent=document.indent_unit)
    links = link(document.tree, module, outline.folded, outline.hidden)
    edited = transformer(links, changes, document.indent_unit).run(module)
    return outline.unfolded(_code(module), _code(realigned(module, Settle().run(edited), changes)))


def _without_anchor(change: Change) -> Change:
    """Inserted code without holes takes nothing from its anchor, which can then be folded like any other."""
    if change.removed or change.holes:
        return change
    nodes = (change.parent,) if change.slot == "body" else change.match.nodes
    return replace(change, match=Match(nodes, (), {}))


def _with_own_comments(module: cst.Module) -> cst.Module:
    """Gives the first statement its comments, which libcst counts as the module's, like a shebang."""
    apart, own = split_above(module.header)
    if len(apart) < 2 or not module.body:
        return module
    return module.with_changes(header=apart, body=[with_above(module.body[0], own), *module.body[1:]])


def _code(module: cst.Module) -> str:
    is_empty = not (module.header or module.body or module.footer)
    return "" if is_empty else printed(JoinLines().run(module).with_changes(has_trailing_newline=True).code)
