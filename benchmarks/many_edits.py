"""Times `new` on a large diff, and many recipes on one file: `python -m benchmarks.many_edits`."""

import argparse
import ast
import compileall
import difflib
import os
import tempfile
from pathlib import Path

from benchmarks.authoring import changed_files
from benchmarks.measuring import measure, median
from tests.support.images import SITE, write_layout
from tests.support.programs import IMAGEPATCH
from tests.support.wheels import wheel_file, wheel_files

OLD, NEW = "sglang==0.5.6.post2", "sglang==0.5.7"
HUNKS, RECIPES = 150, 50
LARGE_FILE = "transformers/modeling_utils.py"


def release_diff():
    """Whole files' changes from one release to the next, until there are enough hunks."""
    diff = ""
    for name, *sides in changed_files(OLD, NEW, HUNKS):
        old, new = (side.decode().splitlines(keepends=True) for side in sides)
        if diff.count("\n@@ ") >= HUNKS:
            break
        if all(side.endswith(b"\n") for side in sides):
            diff += "".join(difflib.unified_diff(old, new, f"a/python/{name}", f"b/python/{name}"))
    return diff


def diff_rows(folder, diff, release):
    files = {name: x for name, x in wheel_files(release, SITE).items() if name.endswith((".py", "METADATA"))}
    image = write_layout(folder / "sglang", [files])
    for name, content in files.items():
        path = folder / "python" / name.removeprefix(f"{SITE}/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (folder / "change.diff").write_text(diff)
    hunks = diff.count("\n@@ ")
    measure([*IMAGEPATCH, "cat", "--image", image, "sglang/__init__.py"])
    yield f"`git apply --check`, {hunks} hunks", ["git", "apply", "--check", "change.diff"]
    yield f"`new --diff`, {hunks} hunks", [*IMAGEPATCH, "new", "--image", image, "--diff", "change.diff"]


def calls_to_wrap(text):
    """From each method, the first assigned call that the file has once."""
    tree = ast.parse(text)
    code = ast.unparse(tree)
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for method in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            values = (x.value for x in ast.walk(method) if isinstance(x, ast.Assign | ast.Return))
            calls = (ast.unparse(value) for value in values if isinstance(value, ast.Call))
            if call := next((each for each in calls if code.count(each) == 1), None):
                yield f"{owner.name}.{method.name}", call


def recipe_rows(folder):
    content = wheel_file("transformers==5.5.0", LARGE_FILE)
    files = {f"{SITE}/{LARGE_FILE}": content, f"{SITE}/transformers/__init__.py": ""}
    image = write_layout(folder / "transformers", [files])
    calls = list(calls_to_wrap(content))[:RECIPES]
    for title in ("with", "without"):
        arguments = []
        for number, (scope, call) in enumerate(calls):
            where = f"    in: {scope}\n" * (title == "with")
            (folder / f"{title}{number}.yaml").write_text(
                f"format: 1\nname: fix{number}\nimage: {image}\nedits:\n  - file: {LARGE_FILE}\n{where}"
                f"    replace: |\n      {call}\n    with: |\n      copy.copy({call})\n"
            )
            arguments += "-r", f"{title}{number}.yaml"
        yield f"`plan`, 1 recipe {title} `in`", [*IMAGEPATCH, "plan", *arguments[:2]]
        yield f"`plan`, {len(calls)} recipes {title} `in`", [*IMAGEPATCH, "plan", *arguments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diff", type=Path, help="another diff of SGLang's repository")
    parser.add_argument("--release", default=OLD, help="the release that it is for")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    diff = options.diff.read_text() if options.diff else release_diff()
    compileall.compile_dir(Path(__file__).parents[1] / "imagepatch", quiet=1)  # as installing it would
    print("| case | seconds | CPU seconds | peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["IMAGEPATCH_CACHE"] = str(folder / "cache")
        for rows in (recipe_rows(folder), diff_rows(folder, diff, options.release)):
            for title, command in rows:
                run = median([measure(command, cwd=folder) for _ in range(options.runs)])
                print(
                    f"| {title} | {run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.peak_bytes >> 20} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
