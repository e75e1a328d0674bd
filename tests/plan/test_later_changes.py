"""Chains of builds and later changes to one small program. Running the program is the judge.

For a long run: IMAGEPATCH_CHAINS=5000 pytest -s tests/plan/test_later_changes.py -k random
"""

import difflib
import os
import random
from collections import Counter

import pytest

from imagepatch.audit.record.claims import check_claims
from imagepatch.audit.required import check_required
from imagepatch.audit.served_files import ServedFiles
from imagepatch.formats.record import RECORD_PATH, read_record
from imagepatch.python_env.launch import Launch
from imagepatch.support.files import sha256
from imagepatch.support.memory_files import MemoryFiles
from tests.plan.trees import A, built, outcomes, plan, recipe, tree

FILE = {"file": "lib/a.py"}
SOURCE = """\
LIMIT = 1


def other(x):
    x.wait()
    return x.cpu().numpy()


def f(x):
    x.begin()
    x.abort()
    x.work()
    x.end()
    return x.numpy()
"""
# The statement that each fix is about: as it was, as the fix leaves it, undone, and refined.
BUGS = {
    "copy": (
        "x.end()\n    return x.numpy()",
        "x.end()\n    return x.cpu().numpy()",
        [
            f"x.end()\n    {code}"
            for code in (
                "return x.numpy()",
                "return x.numpy()  # faster",
                "return x.numpy()  # was x.cpu().numpy()",
                "return x.numpy().copy()",
                "return (\n        x.numpy()\n    )",
                "return list([x.numpy()])",
                "y = x.numpy()\n    return y",
                "return x.numpy() if LIMIT else x.cpu().numpy()",
            )
        ],
        [
            f"x.end()\n    return {code}"
            for code in (
                "x.cpu().numpy()  # slower",
                "x.cpu().numpy().copy()",
                "x.detach().cpu().numpy()",
                "x.cpu().detach().numpy()",
                "x.numpy(force=True)",
            )
        ],
    ),
    "release": (
        "x.work()",
        "x.work()\n    x.release()",
        [
            "x.work()",
            "x.work()\n    # x.release()",
            "x.work()\n    pass",
            "x.work(1)",
            "x.release()\n    x.work()",
        ],
        [
            "x.work()\n    x.release(1)",
            "x.work()\n    x.log()\n    x.release()",
            "x.work()\n    x.release()  # due",
        ],
    ),
    "abort": (
        "x.begin()\n    x.abort()",
        "x.begin()",
        ["x.begin()\n    x.abort()  # again", "x.abort()\n    x.begin()", "x.begin()\n    x.abort().log()"],
        ["x.begin()\n    x.log()", "x.begin(1)"],
    ),
}
PATTERNS = {
    "copy": [
        {"replace": "x.numpy()", "with": "x.cpu().numpy()"},
        {"replace": "$X.numpy()", "with": "$X.cpu().numpy()"},
        {"replace": "return x.numpy()", "with": "return x.cpu().numpy()"},
    ],
    "release": [{"insert": "x.release()", "after": "x.work()"}],
    "abort": [{"delete": "x.abort()"}, {"delete": "$X.abort($$$_)"}],
}
KINDS = [(bug, kind) for bug in BUGS for kind in (*range(len(PATTERNS[bug])), "text", "patch", "write")]
KINDS.remove(("abort", "text"))


class Spy:
    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        return lambda *_, **keys: self.calls.extend([name, *keys]) or self


def works(bug, source):
    names = {}
    exec(source, names)
    names["f"](spy := Spy())
    calls = spy.calls
    if bug == "copy":
        return "cpu" in calls or "force" in calls
    return "abort" not in calls if bug == "abort" else "release" in calls[calls.index("work") :]


def rewrite(before, after, name):
    return recipe({**FILE, "write": after, "overwrites": sha256(before.encode())}, name=name)


def fix_for(bug, kind, source, folder):
    old, new, _, _ = BUGS[bug]
    fixed = source.replace(old, new)
    if kind == "write":
        return rewrite(source, fixed, "fix")
    if kind == "patch":
        lines = (text.splitlines(keepends=True) for text in (source, fixed))
        (folder / "fix.diff").write_text("".join(difflib.unified_diff(*lines, "a/lib/a.py", "b/lib/a.py")))
        return recipe({"patch": "fix.diff"}, beside=folder)
    return recipe(
        FILE | ({"text": old, "with": new} if kind == "text" else {"in": "f"} | PATTERNS[bug][kind])
    )


def passes(files, fix):
    """Whether `verify`, `audit --require` and a plain `audit` would each exit 0."""
    memory = MemoryFiles(files)
    served, record = ServedFiles(memory, Launch(), memory), read_record(memory)
    served.doubts = served.newer_than = lambda *_: ()
    planned = plan(files, fix)
    claims = all(not each.outcome.fails_audit for each in check_claims(record, RECORD_PATH, served)[0])
    (required,), _ = check_required([fix], served, [record])
    return planned.ok and not planned.changes, not required.outcome.fails_audit, claims


def force(files, source, name):
    return built(files, rewrite(files[A].decode(), source, name))


@pytest.mark.parametrize(("bug", "kind"), KINDS)
def test_every_command_tells_undoing_from_refining(bug, kind, tmp_path):
    _, new, undoings, refinements = BUGS[bug]
    fix = fix_for(bug, kind, SOURCE, tmp_path)
    patched = built(tree(SOURCE), fix)
    fixed = patched[A].decode()
    for code in undoings + refinements:
        source = fixed.replace(new, code).replace("LIMIT = 1", "LIMIT = 2")
        later, is_fine = rewrite(fixed, source, "later"), code in refinements
        assert works(bug, source) is is_fine, code
        assert outcomes(tree(SOURCE), fix, later)[0] == ("applied" if is_fine else "rejected"), code
        assert outcomes(patched, fix, later)[0] == ("present" if is_fine else "rejected"), code
        if bug != "abort" and kind != "write":
            assert outcomes(tree(fixed), fix, later)[0] == ("present" if is_fine else "rejected"), code
        assert passes(built(patched, later), fix) == (is_fine,) * 3, code


@pytest.mark.parametrize("code", ["x.numpy()  # faster", "x.numpy().copy()"])
def test_an_undone_fix_is_applied_again(code):
    fix = fix_for("copy", 0, SOURCE, None)
    patched = built(tree(SOURCE), fix)
    undone = force(patched, SOURCE.replace("return x.numpy()", f"return {code}"), "later")
    again = built(undone, fix)
    assert works("copy", again[A])
    assert passes(again, fix) == (True, True, True)


@pytest.mark.parametrize(
    ("name", "source", "edit", "undone", "refined"),
    [
        (
            "a.sh",
            "A=1\nWAIT=5\n",
            {"text": "WAIT=5", "with": "WAIT=60"},
            "A=1\nWAIT=5 # 60\n",
            "A=1\nWAIT=90\n",
        ),
        ("a.py", "WAIT = 5\n", {"replace": "WAIT = 5", "with": "WAIT = 60"}, "WAIT=5\n", "WAIT = 5 * 60\n"),
        ("a.py", "A = 1\n", {"import": "import os"}, "# import os\nA = 2\n", "import os, re\nA = 2\n"),
        (
            "a.py",
            "print(1)\nprint(2)\n",
            {"replace": "print($A)", "with": "print($A, flush=True)", "count": 2},
            "print(1, flush=True)\nprint(3)\n",
            "print(1, flush=True)\nprint(3, flush=True)\n",
        ),
        (
            "a.py",
            "def f(a):\n    return min(a, 'k')\n",
            {"replace": "min($$$A)", "with": "max($$$A)"},
            'def f(a):\n    return min(\n        a,\n        "k",\n    )\n',
            "def f(a):\n    return max(a, 'k', 'z').strip()\n",
        ),
        (
            "a.py",
            "# coding: latin-1\nA = int('\xe9')\n",
            {"replace": "int($A)", "with": "str($A)"},
            "# coding: latin-1\nA = int('\xe9')  # faster\n",
            "# coding: latin-1\nA = str('\xe9').strip()\n",
        ),
        ("a.py", "A = 1\n", {"codemod": "two.py:Two"}, "A = 1  # as it was\n", "A = 3\n"),
    ],
)
def test_other_edits_and_files(name, source, edit, undone, refined, tmp_path):
    (tmp_path / "two.py").write_text(
        "import libcst\nclass Two(libcst.CSTTransformer):\n"
        "    def leave_Integer(self, old, new):\n        return libcst.Integer('2')\n"
    )
    path, fix = A.replace("a.py", name), recipe({"file": f"lib/{name}", **edit}, beside=tmp_path)
    patched = built(tree() | {path: source.encode("latin-1")}, fix)
    for text in (undone, refined):
        (tmp_path / "later").write_bytes(text.encode("latin-1"))
        keys = {"file": f"lib/{name}", "copy": "later", "overwrites": sha256(patched[path])}
        files = built(patched, recipe(keys, name="later", beside=tmp_path))
        assert passes(files, fix) == (text is refined,) * 3, text


def test_a_rewritten_fix_is_not_shown_as_checked():
    later = recipe({**FILE, "replace": "x.new()", "with": "x.newer()"}, name="later")
    (check,) = (each for each in plan(tree(), recipe(), later).checks if "outlasts" in each.name)
    assert (check.result, "only a probe" in check.detail) == ("not-run", True)


def test_a_record_that_calls_the_old_code_fixed_vouches_for_nothing():
    other, fix = (
        recipe({**FILE, "replace": "LIMIT = 1", "with": "LIMIT = 2"}),
        fix_for("copy", 0, SOURCE, None),
    )
    files = built(tree(SOURCE), other)
    files[RECORD_PATH] = files[RECORD_PATH].replace(other.hash.encode(), fix.hash.encode())
    assert passes(files, fix)[:2] == (False, False)


def test_random_chains_pass_only_while_the_fix_works(tmp_path):
    counts = Counter()
    for seed in range(int(os.environ.get("IMAGEPATCH_CHAINS", "40"))):
        chance = random.Random(seed)
        bug, kind = chance.choice(KINDS)
        old, new, undoings, refinements = BUGS[bug]
        fix = fix_for(bug, kind, SOURCE, tmp_path)
        files, code, story = built(tree(SOURCE), fix), new, []
        for number in range(chance.randint(1, 5)):
            source = before = files[A].decode()
            if chance.random() < 0.7 and source.count(code) == 1:
                chosen = chance.choice([old, new, *undoings, *refinements])
                source, code = source.replace(code, chosen), chosen
            lines = source.split("\n")
            for _ in range(chance.randint(0, 2)):
                at = chance.choice(
                    [at for at, line in enumerate(lines) if line.startswith(("    x.", "    return"))]
                )
                lines.insert(at, "    " + chance.choice(["x.log()", "x.wait()", "# a note", "x.log(LIMIT)"]))
            source = "\n".join(lines)
            story.append(means := chance.choice(["build", "build", "build", "sed", "fix again", "with fix"]))
            later = rewrite(before, source, f"later-{number}")
            recipes = {"build": [later], "sed": [], "fix again": [fix], "with fix": [fix, later]}[means]
            if not recipes:
                files = files | {A: source.encode()}
            elif (planned := plan(files, *recipes)).ok:
                files = built(files, *recipes) if planned.changes else files
                assert fix not in recipes or works(bug, files[A]), (seed, kind, story, files[A].decode())
            verdicts, is_fixed = passes(files, fix), works(bug, files[A])
            assert is_fixed or not any(verdicts[:2]), (seed, kind, story, verdicts, files[A].decode())
            counts["works" if is_fixed else "broken", "passes" if any(verdicts[:2]) else "fails"] += 1
    print(counts)
    assert counts["works", "passes"] > 10
    assert counts["broken", "fails"] > 10


def test_the_old_value_on_the_next_line_undoes_nothing():
    first = recipe({**FILE, "replace": "A = 1", "with": "A = 2"})
    later = recipe({**FILE, "replace": "B = 2", "with": "B = 1"}, name="later")
    assert passes(built(tree("A = 1\nB = 2\n"), first, later), first) == (True, True, True)
