"""The three-way merge by itself: single cases, and generated programs that are then run."""

import copy
import os
import random
import sys
import textwrap
import types
from collections import Counter
from pathlib import Path

import pytest
import yaml

from imagepatch.plan import is_python
from imagepatch.rewrite.merge import Labels, merge_files

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_text())
PROGRAMS = int(os.environ.get("IMAGEPATCH_CASES", "150"))


class Release:
    def __init__(self, files):
        self.files = {name: text.encode() for name, text in files.items()}

    def read(self, file):
        return self.files.get(file)

    def has_folder(self, name):
        return any(each.startswith(f"{name}/") for each in self.files)

    def search(self, beside, *texts):
        return [name for name, content in self.files.items() if any(x.encode() in content for x in texts)]


def merged(old, fixed, new):
    """The verdicts, the new release with the fix, and the files with markers."""
    changed = {name: text.encode() for name, text in fixed.items() if text != old.get(name)}
    merge = merge_files(changed, Release(old), Release(new), Labels("new", "fix"), is_python)
    files = new | {name: content.decode() for name, content in merge.files.items() if content is not None}
    return [each.verdict.value for each in merge.changes], files, merge.conflicts


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_case(case):
    """A text stands for pkg/m.py. `fix` and `upstream` may be pairs of texts to replace in the old one."""

    def files(value, base=None):
        if isinstance(value, list):
            text = base["pkg/m.py"]
            for old, new in zip(value[::2], value[1::2], strict=True):
                assert old in text
                text = text.replace(old, new, 1)
            return base | {"pkg/m.py": text}
        return value if isinstance(value, dict) else {"pkg/m.py": value}

    old = files(case["old"])
    new = files(case["upstream"], old)
    verdicts, result, conflicts = merged(old, files(case["fix"], old), new)
    assert verdicts == case["verdicts"].split()
    assert bool(conflicts) == ("conflict" in verdicts)
    if not conflicts:
        assert result == new | files(case.get("result", []) or new, new)


@pytest.mark.parametrize("saved", [lambda x: x.replace("\n", "\r\n"), lambda x: "\ufeff" + x, str.rstrip])
def test_the_new_release_keeps_its_way_of_saving(saved):
    old, new = "a = 1\nb = 1\nc = 1\n", "a = 1\nb = 1\nc = 3\n"
    for name in ("m.py", "m.txt"):
        _, result, _ = merged({name: old}, {name: old.replace("a = 1", "a = 2")}, {name: saved(new)})
        assert result == {name: saved(new.replace("a = 1", "a = 2"))}


class Program:
    """Methods of steps that log numbers. Every step has an identity, so both sides' edits add up exactly."""

    def __init__(self, rng):
        self.rng, self.count = rng, 0
        self.homes = dict.fromkeys("fgh", "Main")
        self.steps = {name: [self.step() for _ in range(rng.randint(3, 6))] for name in self.homes}

    def step(self):
        self.count += 1
        # Twins are what misleads a merge. Side by side, not even their author could tell them apart.
        value = self.rng.choice([0, 0, self.count]) if self.count % 2 else self.count
        return {"id": self.count, "value": value, "indents": [], "is_split": False}

    def files(self):
        bodies = {"Main": "", "Base": "", "Far": ""}
        for name, steps in self.steps.items():
            bodies[self.homes[name]] += f"\n    def {name}(self, log):\n"
            for step in steps:
                code = (
                    f"log.append(\n    {step['value']},\n)\n"
                    if step["is_split"]
                    else f"log.append({step['value']})\n"
                )
                for header in step["indents"]:
                    code = f"{header}:\n{textwrap.indent(code, '    ')}"
                bodies[self.homes[name]] += textwrap.indent(code, " " * 8)
        return {
            "far.py": f"class Far:\n    x = 1\n{bodies['Far']}",
            "main.py": f"from far import Far\n\n\nclass Base(Far):\n    y = 1\n{bodies['Base']}\n\n"
            f"class Main(Base):\n    z = 1\n{bodies['Main']}",
        }

    def plan_edit(self, kinds, mark):
        name = self.rng.choice(list(self.steps))
        self.count += 1
        return self.rng.choice(kinds), name, self.rng.choice(self.steps[name])["id"], mark + self.count

    def edited(self, edits):
        program = copy.copy(self)
        program.homes, program.steps = dict(self.homes), copy.deepcopy(self.steps)
        for kind, name, identity, number in edits:
            steps = program.steps[name]
            at = next((at for at, step in enumerate(steps) if step["id"] == identity), None)
            if kind in ("Base", "Far"):
                program.homes[name] = kind
            elif at is None:
                return None
            elif kind == "change":
                steps[at]["value"] = number
            elif kind == "split":
                steps[at]["is_split"] = True
            elif kind == "wrap":
                steps[at]["indents"].append(f"for _{number} in range(2)")
            elif kind == "insert":
                steps.insert(at, {"id": number, "value": number, "indents": [], "is_split": False})
            else:
                del steps[at]
        return program


def behaviour(files, monkeypatch):
    for name in ("far", "main"):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(files[f"{name}.py"], vars(module))
    logs = {name: [] for name in "fgh"}
    for name, log in logs.items():
        getattr(module.Main(), name)(log)
    return logs


def test_a_merged_program_does_what_both_sides_asked(monkeypatch):
    tally = Counter()
    for seed in range(PROGRAMS):
        old = Program(random.Random(seed))
        fix = [old.plan_edit(["change", "change", "insert", "wrap", "delete"], 1000)]
        kinds = ["change", "insert", "wrap", "split", "delete", "Base", "Far"]
        upstream = [old.plan_edit(kinds, 2000) for _ in range(old.rng.randint(1, 3))]
        if not (new := old.edited(upstream)):
            continue
        verdicts, result, conflicts = merged(old.files(), old.edited(fix).files(), new.files())
        kind, _, identity, _ = fix[0]
        is_clash = kind != "insert" and any(x[0] == "change" and x[2] == identity for x in upstream)
        target = next(step for steps in old.steps.values() for step in steps if step["id"] == identity)
        tally["conflict" if conflicts else "merged"] += 1
        if is_clash and target["value"] and not any(x[0] == "delete" and x[2] == identity for x in upstream):
            assert conflicts, seed
        if not conflicts:
            both = (old.edited(edits) for edits in (fix + upstream, upstream + fix))
            wanted = [behaviour(each.files(), monkeypatch) for each in both if each]
            wanted += [behaviour(new.files(), monkeypatch)] * (verdicts == ["upstream"])
            assert behaviour(result, monkeypatch) in wanted, seed
    assert tally["merged"] > 3 * tally["conflict"] > 0
