"""What a reader must know of a recipe that passed."""

from collections.abc import Iterable, Iterator

from imagepatch.cli.render.terminal import Line, Span, split_lines
from imagepatch.errors import escaped
from imagepatch.formats import Outcome, RecipeReport


def taken_lines(recipe: RecipeReport) -> Iterator[Line]:
    """The lines that make a fix `present`, where no record vouches for it."""
    for edit in recipe.edits:
        if edit.outcome is Outcome.PRESENT and edit.message:
            yield [Span(f"  {recipe.name}: {edit.file}: {edit.message}", "yellow")]
            for excerpt in edit.excerpts:
                for number, text in enumerate(split_lines(excerpt.text), excerpt.line):
                    yield [f"  {number:>6} | {text}"]


def variable_lines(recipe: RecipeReport) -> Iterator[Line]:
    for name, value in recipe.env.items() if recipe.outcome.has_fix else ():
        yield ["  ", Span("env", "bold"), f"  {name}={escaped(value)}"]


def warning_lines(recipes: Iterable[RecipeReport]) -> Iterator[Line]:
    for warning in dict.fromkeys(warning for recipe in recipes for warning in recipe.warnings):
        yield [Span("warning: ", "bold yellow"), warning]
