"""The interpreter proof: the image's own Python finds the patched bytes, and compiles them."""

from dataclasses import asdict

from imagepatch.proof.calls import call_of, source_of
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.results import CheckResult
from imagepatch.proof.runners.runner import Container, Runner
from imagepatch.recipe import Runtime

_HINT = "The server would not run the patch. Patch the copy that is imported, or remove what hides it."


def prove_imports(runner: Runner, image: str, due: list[tuple[PatchedRecipe, CheckResult]]) -> None:
    """Recipes with the same interpreter share a container."""
    for python in dict.fromkeys(recipe.python for recipe, _ in due):
        group = [(recipe, entry) for recipe, entry in due if recipe.python == python]
        with (
            runner.progress.task(f"Asking the image's {python} what it imports"),
            runner.idle(image, group[0][0], Runtime(network="none")) as container,
        ):
            for recipe, entry in group:
                check_imports(container, recipe, entry, recipe.words)


def check_imports(
    container: Container, recipe: PatchedRecipe, entry: CheckResult, words: list[str], port: int | None = None
) -> None:
    """With `port`, in a Python started like the process that listens there."""
    answer = container.call(
        call_of(
            "launch.relay",
            python=recipe.python,
            words=words,
            port=port,
            bootstrap=source_of("bootstrap"),
            call=call_of("resolve.check_imports", files=[asdict(file) for file in recipe.files]),
        )
    )
    if answer["problems"]:
        _fail(entry, answer["problems"])
        return
    count = len(recipe.files)
    detail = f"{entry.results.variables.mask(answer['python'])}: {count} file{'s' * (count != 1)}"
    if port and not answer["found"]:
        detail += "; the server's process hides how it was started, so the container's settings stood in"
    entry.succeed(detail)


def check_mounts(container: Container, recipe: PatchedRecipe, entry: CheckResult) -> None:
    """Fail the entry when a mount covers a patched file. It spares the wait for a model to load."""
    files = [asdict(file) for file in recipe.files]
    if problems := container.call(call_of("resolve.check_contents", files=files)):
        _fail(entry, [f"a mount shadows the patch: {problem}" for problem in problems])


def _fail(entry: CheckResult, problems: list[str]) -> None:
    entry.fail("\n".join([*map(entry.results.variables.mask, problems), _HINT]))
