"""Patching an unpacked root or an environment in place."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import RECORD_PATH, BaseReport, Check, Outcome, Report, Result, not_run, static_check
from imagepatch.plan import VARIABLES_HOLD, Plan, check_written, plan_recipes
from imagepatch.proof import IMPORTS
from imagepatch.python_env import Environment, Launch
from imagepatch.recipe import Recipe
from imagepatch.support import Changes, FolderFiles, Progress, Transaction, locked, real_path
from imagepatch.workflows.steps.host_python import HostPython
from imagepatch.workflows.steps.must_run import MUST_RUN
from imagepatch.workflows.steps.prove import demand_no_failure, patched_files

NOTHING_CHANGED = "Nothing was changed."


@dataclass(frozen=True)
class LocalTree:
    files: FolderFiles
    launch: Launch
    home: str
    """The folder of the tree that holds the record, the journal and the lock."""
    python: HostPython | None = None


def unpacked_root(root: Path) -> LocalTree:
    if not root.is_dir():
        raise UsageError(
            f"--root {root} is not a folder", "Give the top of an unpacked image, or use --python."
        )
    files = FolderFiles(root)
    if files.root == Path("/"):
        return LocalTree(files, Launch(dict(os.environ), working_dir=str(Path.cwd())), "/")
    return LocalTree(files, Launch(is_known=False), "/")


def environment_of(python: str | None, recipes: Sequence[Recipe]) -> LocalTree:
    """Of `python`, else of the interpreter that the recipes name, else of the python3 on PATH."""
    named = dict.fromkeys(recipe.python for recipe in recipes if recipe.python)
    host = HostPython.named(python or next(iter(named), "python3"))
    for name in named:
        if HostPython.named(name).import_path != host.import_path:
            raise UsageError(
                f"a recipe is for the Python `{name}`, but {host.executable} is to be patched",
                "Apply the recipes of each interpreter in a run of their own.",
            )
    # The interpreter has said where it looks, so the rest of the machine is not searched.
    files = FolderFiles(Path("/"), searchable=False)
    if not (python or named):
        _refuse_other_servers(files, host)
    return LocalTree(files, host.launch, real_path(files, host.prefix), host)


def _refuse_other_servers(files: FolderFiles, host: HostPython) -> None:
    """The python3 on PATH is only a guess, and a server's own script may belong to another."""
    for start in Environment(files, Launch(dict(os.environ), working_dir=str(Path.cwd()))).starts:
        if start.script and start.interpreter and HostPython.named(start.interpreter).prefix != host.prefix:
            raise UsageError(
                f"{start.script} runs on {start.interpreter}, but the python3 on PATH is {host.executable}",
                f"Name the interpreter that serves with --python. {NOTHING_CHANGED}",
            )


def apply_in_place(tree: LocalTree, recipes: Sequence[Recipe], progress: Progress, report: Report) -> None:
    files = tree.files
    report.base = BaseReport(str(files.on_host(tree.home)))
    transaction = Transaction(files, tree.home, progress)
    with locked(files.on_host(tree.home)):
        transaction.recover()
        record_path = posixpath.normpath(tree.home.rstrip("/") + RECORD_PATH)
        plan = plan_recipes(
            recipes,
            files,
            _with_own_variables(tree.launch, recipes),
            record_path=record_path,
            progress=progress,
        )
        report.recipes, report.checks = plan.reports, plan.checks
        if not plan.ok:
            raise plan.error(NOTHING_CHANGED)
        _demand_variables(plan, tree, report)
        changes = _in_safe_order(plan.all_changes(plan.new_record(None))) if plan.changes else {}
        with transaction.applied(changes):
            if changes:
                report.checks = check_written(plan, files, changes)
            report.checks = [check for check in report.checks if check.name != VARIABLES_HOLD]
            report.checks += _other_checks(plan, tree.python)
            if not plan.ok:
                raise plan.error(NOTHING_CHANGED)
            demand_no_failure(report.checks, NOTHING_CHANGED)


def _with_own_variables(launch: Launch, recipes: Sequence[Recipe]) -> Launch:
    """An interpreter's launch has its whole import path as PYTHONPATH, which is not what a recipe sets."""
    names = {name for recipe in recipes for form in recipe.all_forms for name in form.env if launch.is_known}
    return replace(launch, env={**launch.env, **{x: os.environ[x] for x in names & os.environ.keys()}})


def _demand_variables(plan: Plan, tree: LocalTree, report: Report) -> None:
    """Files hold no variables. Where `apply` runs as the server will, it can see that they are set."""
    actual: Mapping[str, str] = os.environ if tree.launch.is_known else {}
    for each in (each for each in plan.reports if each.outcome.has_fix):
        if unset := [name for name, value in each.env.items() if actual.get(name) != value]:
            each.outcome = Outcome.REJECTED
            each.detail = f"`apply` changes only files, so it cannot set {', '.join(unset)}"
            report.checks = [static_check(VARIABLES_HOLD, [each.detail], each.name)]
            first = "Set the recipe's `env` first, with `ENV` or `export`, or use" if actual else "Use"
            raise CheckError(f"{each.name}: {each.detail}", f"{first} `imagepatch build`. {NOTHING_CHANGED}")


def _in_safe_order(changes: Changes) -> Changes:
    """Bytecode goes first and the record comes last, so that the record never claims more than holds."""
    order = sorted(changes, key=lambda path: (path.endswith(RECORD_PATH), not path.endswith(".pyc")))
    return {path: changes[path] for path in order}


def _other_checks(plan: Plan, python: HostPython | None) -> Iterator[Check]:
    for planned in plan.recipes:
        recipe = planned.recipe
        if (planned.files or planned.packages) and python:
            problems = python.import_problems(patched_files(plan, planned))
            result = Result.FAILED if problems else Result.PASSED
            name = "this Python imports the patched files"
            yield Check("interpreter", recipe.name, name, result, "\n".join(problems) or python.executable)
        elif planned.files or planned.packages:
            yield Check("interpreter", recipe.name, IMPORTS, Result.NOT_RUN, "--root runs nothing")
        if planned.in_force and recipe.env:
            reason = "they are set for this run of `apply`, which cannot set them for the server"
            yield not_run(VARIABLES_HOLD, reason, recipe.name)
        no_container = "`apply` starts no container"
        for probe in recipe.probes:
            yield Check("probe", recipe.name, probe.name, Result.NOT_RUN, no_container)
        reason = no_container if recipe.smoke else "the recipe defines none"
        yield Check("smoke", recipe.name, "smoke run", Result.NOT_RUN, reason)
        if recipe.document.must_run:
            yield Check("ran", recipe.name, MUST_RUN, Result.NOT_RUN, no_container)
