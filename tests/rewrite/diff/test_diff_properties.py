"""Diffs on generated files full of look-alikes, judged by running the result and by `git apply`.

IMAGEPATCH_TEST_DIFF_CASES sets how many cases each kind of diff gets. `pytest -s` prints the tallies.
"""

import configparser
import itertools
import json
import os
import random
import re
import subprocess
from collections import Counter
from typing import NamedTuple

import pytest

from imagepatch.rewrite import apply_hunks, parse_diff
from tests.support.programs import need

CASES = int(os.environ.get("IMAGEPATCH_TEST_DIFF_CASES", "40"))
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}


def as_functions(units, indent=""):
    body = "".join(
        f"\ndef {name}():\n    r = {{}}\n"
        + "".join(f"    r[{key!r}] = {value}\n" for key, value in unit.items())
        + "    return r\n"
        for name, unit in units.items()
    )
    return re.sub(r"(?m)^(?=.)", indent, body)


def run_python(text):
    scope = {}
    exec(text, scope)
    functions = vars(scope["Model"]) if "Model" in scope else scope
    return {name: function() for name, function in functions.items() if not name.startswith("__")}


def as_ini(units):
    return "".join(
        f"[{n}]\n" + "".join(f"{k} = {v}\n" for k, v in u.items()) + "\n" for n, u in units.items()
    )


def run_ini(text):
    parser = configparser.ConfigParser()
    parser.read_string(text)
    return {name: {key: int(value) for key, value in parser[name].items()} for name in parser.sections()}


LANGUAGES = {
    "class.py": (lambda units: "class Model:" + as_functions(units, "    "), run_python),
    "functions.py": (as_functions, run_python),
    "json": (lambda units: json.dumps(units, indent=2) + "\n", json.loads),
    "ini": (as_ini, run_ini),
}


class Case(NamedTuple):
    before: str
    after: str
    image: str
    wanted: dict
    """What the image's file must come to when it is run."""
    changes: tuple[str, ...]
    has_impostor: bool
    """A new look-alike stands right after the target, so the context below the hunk now follows that."""


def generate(rng, write):
    keys = [f"k{number}" for number in range(rng.randint(2, 9))]
    key, how = rng.choice(keys), rng.choice(["replace", "replace", "insert", "delete"])
    variety = rng.choice([0, 0.15, 0.5, 1])

    def with_line(unit, new_key, after):
        items = list(unit.items())
        items.insert([*unit].index(after) + 1, (new_key, 1))
        return dict(items)

    def fixed(unit):
        if how == "insert":
            return unit if "guard" in unit else with_line(unit, "guard", key)
        return {**unit, key: 1} if how == "replace" else {k: v for k, v in unit.items() if k != key}

    def look_alike(may_be_fixed=True):
        unit = {each: rng.randrange(10, 99) if rng.random() < variety else 0 for each in keys}
        return fixed(unit) if may_be_fixed and rng.random() < 0.3 else unit

    units = [(f"m{number}", look_alike()) for number in range(rng.randint(1, 4))]
    at = rng.randint(0, len(units))
    units.insert(at, ("target", target := look_alike(may_be_fixed=False)))
    before, after = dict(units), dict(units) | {"target": fixed(target)}

    changes = [
        each for each in ("drifted", "fixed", "unit added", "unit dropped", "moved") if rng.random() < 0.3
    ]
    if "drifted" in changes:
        line = rng.choice([key, rng.choice(keys)])
        target = {**target, line: 7} if rng.random() < 0.7 else with_line(target, "upstream", line)
    units[at] = ("target", fixed(target) if "fixed" in changes else target)
    if "unit dropped" in changes:
        units.remove(rng.choice([each for each in units if each[0] != "target"]))
    if "unit added" in changes:
        units.insert(rng.randint(0, len(units)), ("added", look_alike()))
    if "moved" in changes:
        units.insert(0, ("top", {f"other{number}": number for number in range(rng.randint(1, 30))}))
    wanted = dict(units) | {"target": fixed(target)}
    has_impostor = ("target", "added") in itertools.pairwise(wanted)
    return Case(write(before), write(after), write(dict(units)), wanted, tuple(changes), has_impostor)


def git(folder, *words, stdin=None):
    command = [need("git"), *words]
    return subprocess.run(command, cwd=folder, env=GIT_ENV, input=stdin, capture_output=True, check=False)


def diffs_by_git(folder, cases, context, style):
    for side in ("before", "after", "image"):
        (folder / side).mkdir()
        for name, case in cases.items():
            (folder / side / name).write_text(getattr(case, side))
    (folder / "attributes").write_text("*.py diff=python\n" * (style == "git with diff=python"))
    git(folder, "init", "-q")
    options = ["-c", f"core.attributesFile={folder}/attributes", "diff", "--no-index", f"-U{context}"]
    diffs = git(folder, *options, "before", "after").stdout
    if style == "plain":
        diffs = re.sub(rb"(?m)^index .*\n|(?<= @@) .*", b"", diffs)
    diffs = re.sub(rb"\b([ab])/(?:before|after)/", rb"\1/image/", diffs)
    git(folder, "apply", "--reject", "--unidiff-zero" if context == 0 else "--", stdin=diffs)
    return parse_diff(diffs, 2)


def outcome_of(run, text):
    try:
        return run(text)
    except (ValueError, NameError, SyntaxError, configparser.Error):
        return None


@pytest.mark.parametrize("style", ["git", "git with diff=python", "plain"])
@pytest.mark.parametrize("context", [0, 1, 3])
def test_success_implies_the_effect(tmp_path, context, style):
    rng, cases, tally, wrong = random.Random(f"{context} {style}"), {}, Counter(), []
    for number in range(CASES):
        language = rng.choice(list(LANGUAGES))
        cases[f"{number}.{language}"] = generate(rng, LANGUAGES[language][0])
    for diff in diffs_by_git(tmp_path, cases, context, style):
        case, run = cases[diff.path], LANGUAGES[diff.path.partition(".")[2]][1]
        result = apply_hunks(diff, case.image.encode(), diff.path)
        by_git = (tmp_path / "image" / diff.path).read_text()
        is_git_right = by_git != case.image and outcome_of(run, by_git) == case.wanted
        tally.update(cases=1, git_right=is_git_right, git_wrong=by_git != case.image and not is_git_right)
        if not result.outcome.ok:
            assert result.finding.message
            assert result.finding.hint
            assert case.changes or style == "plain", "the very file that the `index` line names"
            tally.update(refused_where_git_is_right=is_git_right)
            continue
        tally.update([str(result.outcome)])
        effect = outcome_of(run, result.source.decode())
        if effect != case.wanted:
            # The limits in docs/limits.md: by all that the diff says, the look-alike is the place.
            lines = case.image.encode().splitlines(keepends=True)
            is_as_made = style == "plain" and any(
                all(lines[hunk.old_start :][: len(hunk.old)] == hunk.old for hunk in each.hunks)
                for each in (diff, diff.reversed())
            )
            tally.update(wrong_at_a_limit=1)
            worded = [x for h in diff.hunks for tag, x in h.lines if tag == " " and re.search(rb"\w", x)]
            is_unrecognisable = len(worded) == 1 and "drifted" in case.changes
            if not (is_as_made or is_unrecognisable or (case.has_impostor and context == 3)):
                wrong.append((diff, case, result, effect))
        elif result.outcome == "applied":
            again = apply_hunks(diff, result.source, diff.path).outcome
            assert again != "applied"
            tally.update(second_run_refused=again != "present")
    print(f"\n-U{context}, {style}: {dict(tally)}")
    assert not wrong
    # The change itself can move a look-alike onto the hunk's line. A build then goes by the record.
    assert context == 0 or tally["second_run_refused"] <= CASES / 1000
    assert tally["applied"] > CASES / 20
    assert tally["wrong_at_a_limit"] <= 1 + CASES / 100
