"""The `codemod` edit: a user's libcst transformer, run in processes of its own.

There it can print, exit, hang or overflow libcst's native stack without harm to the build.
"""

import ast
import json
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path

from imagepatch.errors import did_you_mean
from imagepatch.formats import Outcome
from imagepatch.rewrite.diff.lines import differences, split_lines
from imagepatch.rewrite.edits import Codemod, EditError
from imagepatch.rewrite.results import EditResult, Finding

TIME_LIMIT_SECONDS = 300
# Two string hashes, so that output which follows the order of a set shows as a difference.
HASH_SEEDS = ("1", "2")


def check_codemod(edit: Codemod) -> None:
    """That the file compiles and has the name, found without running it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(edit.code, edit.filename)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise EditError(
            "codemod", f"{edit.filename} is not valid Python: {error}", "Mend that file."
        ) from None
    classes = [node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    imported = [node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
    assigned = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
    if edit.name not in (*classes, *imported, *assigned):
        hint = did_you_mean(edit.name, classes) + f"Its classes: {', '.join(classes) or 'none'}."
        raise EditError("codemod", f"{edit.filename} defines no class `{edit.name}`", hint)


def run_codemod(edit: Codemod, source: bytes, path: str) -> EditResult:
    name = f"{edit.filename}:{edit.name}"

    def failure(outcome: Outcome, problem: str, hint: str) -> EditResult:
        return EditResult(outcome, source, finding=Finding(f"{name} {problem}", hint))

    first, second = _run_workers(edit, source, path)
    for answer in (first, second):
        if "problem" in answer:
            return failure(Outcome.REJECTED, answer["problem"], answer["hint"])
    if first["output"] != second["output"]:
        hint = "Make it deterministic: no clock, no random numbers, and sets only through `sorted`."
        return failure(Outcome.REJECTED, f"gave two different results for {path}", hint)
    output = first["output"].encode("latin-1")
    if output == source:
        hint = "Update the codemod, or add `fixed_when` if upstream has fixed this."
        return failure(Outcome.DRIFTED, f"changed nothing in {path}", hint)
    changes = differences(split_lines(source), split_lines(output))
    return EditResult(Outcome.APPLIED, output, tuple(change.old_start + 1 for change in changes))


def _run_workers(edit: Codemod, source: bytes, path: str) -> list[dict[str, str]]:
    """Both runs' answers. Bytes travel as Latin-1 text in JSON."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="imagepatch-codemod-")))
        request = {"filename": edit.filename, "name": edit.name, "path": path}
        request |= {"code": edit.code.decode("latin-1"), "source": source.decode("latin-1")}
        (folder / "request").write_text(json.dumps(request))
        import_path = os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path)])
        workers = []
        for seed in HASH_SEEDS:
            # What the first run prints goes to stderr, for whoever is debugging it.
            printed = 2 if seed == HASH_SEEDS[0] else subprocess.DEVNULL
            worker = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "imagepatch.rewrite.codemods.user_worker",
                    folder / "request",
                    folder / seed,
                ],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                env={**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": import_path},
                start_new_session=True,  # Ctrl-C is this process's to handle
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers.append((worker, folder / seed))
        answers = []
        for worker, answer in workers:
            answers.append(_answer(worker, answer, path))
            if "problem" in answers[-1]:
                return [answers[-1]] * len(workers)
        return answers


def _answer(worker: "subprocess.Popen[bytes]", answer: Path, path: str) -> dict[str, str]:
    try:
        status = worker.wait(TIME_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        problem = f"did not finish {path} in {TIME_LIMIT_SECONDS} seconds"
        return {"problem": problem, "hint": "Look for an endless loop, or use a pattern edit."}
    if status != 0 or not answer.exists():
        ending = f"signal {-status}" if status < 0 else f"exit code {status}"
        hint = "Very deeply nested code can crash libcst. A `patch` or `text` edit does not parse the file."
        return {"problem": f"ended its process ({ending}) while working on {path}", "hint": hint}
    return dict(json.loads(answer.read_text()))
