"""Carries slime's SGLang patch from each release to the next, beside `git apply --3way` and `patch`.

    python -m benchmarks.rebase PATH_TO_A_CLONE_OF_THUDM_SLIME [FIRST_VERSION...]

The diffs are the work of slime's maintainers, and are read from the clone. The releases are PyPI's wheels.
"""

import ast
import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import yaml

from benchmarks.measuring import measure
from tests.support.wheels import wheel

COMMIT = "624b824a898ab0ec1fcb4d373004c7f3852bf515"
VERSIONS = ("0.5.5.post1", "0.5.6", "0.5.7", "0.5.9", "0.5.12.post1", "0.5.15.post1", "0.5.16")
# These two patches were made for nightly images, which lie among the wheels before the next of VERSIONS.
BETWEEN = {"0.5.6": ("0.5.6.post1", "0.5.6.post2"), "0.5.7": ("0.5.8", "0.5.8.post1")}
# In the order of slime's Dockerfile. Before 0.5.15.post1 there is only the first.
PATCHES = ("sglang", "sglang-top_p", "sglang-release_hicache", "sglang-pull_weights")
IMAGEPATCH = (sys.executable, "-m", "imagepatch")
GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)


def diffs_of(clone, version, name="sglang"):
    """Each file's diff, by its path in the wheel."""
    whole = run("git", "-C", clone, "show", f"{COMMIT}:docker/patch/v{version}/{name}.patch").stdout
    parts = [b"diff --git " + part for part in (b"\n" + whole).split(b"\ndiff --git ")[1:]]
    return {part.split()[3].decode().removeprefix("b/python/"): part.rstrip(b"\n") + b"\n" for part in parts}


def answers_of(clone, version):
    """Each file's diffs from all of the release's patches, one after another."""
    answers = {}
    for patch in PATCHES:
        for name, diff in diffs_of(clone, version, patch).items():
            answers[name] = answers.get(name, b"") + diff
    return answers


def unpack(version, names, folder):
    with zipfile.ZipFile(wheel(f"sglang=={version}")) as archive:
        archive.extractall(folder / "python", set(names) & set(archive.namelist()))


def by_base(diffs, old):
    """A diff's `index` line names the file that it was made from. The first wheel with that is its base."""
    bases = {}
    for version in (old, *BETWEEN.get(old, ())):
        with zipfile.ZipFile(wheel(f"sglang=={version}")) as archive:
            for name in diffs.keys() & set(archive.namelist()):
                content = archive.read(name)
                blob = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
                if re.search(rb"^index %s" % blob[:7].encode(), diffs[name], re.MULTILINE):
                    bases.setdefault(name, version)
    groups = {}
    for name, diff in diffs.items():
        groups.setdefault(bases.get(name, old), {})[name] = diff
    return groups


def other_tools(diffs, versions, work):
    """Git gets all the releases as commits, so that it finds the old blobs that it merges with."""
    repository = Path(tempfile.mkdtemp(dir=work))
    run(*GIT, "init", repository)
    for version in versions:
        run(*GIT, "rm", "-rq", ".", cwd=repository)
        unpack(version, diffs, repository)
        run(*GIT, "add", ".", cwd=repository)
        run(*GIT, "commit", "-m", version, cwd=repository)
    counts = Counter()
    for diff in diffs.values():
        counts["patch"] += not run("patch", "-p1", "-f", "--dry-run", input=diff, cwd=repository).returncode
        counts["git"] += not run(*GIT, "apply", "--3way", input=diff, cwd=repository).returncode
    return counts


def write_recipe(diffs, work, allow=()):
    (work / "sglang.patch").write_bytes(b"".join(diffs.values()))
    recipe = {"name": "slime", "edits": [{"patch": "sglang.patch", "strip": 2}], "allow": list(allow)}
    (work / "slime.yaml").write_text(yaml.safe_dump(recipe))
    return work / "slime.yaml"


def fitting(diffs, version, work):
    """Those that plan on the wheel, and the `allow` that their author would have had to write for that."""
    call = ("plan", "--json", "-r", write_recipe(diffs, work), "--image", f"pypi:sglang=={version}")
    (recipe,) = json.loads(run(*IMAGEPATCH, *call).stdout)["images"][0]["recipes"]
    fit, allow = {}, []
    for edit in recipe["edits"]:
        name = edit["file"].removeprefix("/site-packages/")
        findings = [yaml.safe_load(each) for each in re.findall(r"- finding: (.*)", edit["hint"])]
        allow += [{"finding": each, "file": name, "reason": "slime runs it like this"} for each in findings]
        if findings or edit["outcome"] == "applied":
            fit[name] = diffs[name]
    return fit, allow


def patched(version, name, diff, work, strip):
    """The release's file with a diff, or None if that does not fit."""
    with tempfile.TemporaryDirectory(dir=work) as folder:
        unpack(version, [name], Path(folder))
        path = Path(folder, "python", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if diff and run("patch", f"-p{strip}", "-fF0", input=diff, cwd=Path(folder, "python")).returncode:
            return None
        return path.read_text() if path.exists() else ""


def statements(code):
    """Each statement's own code with what encloses it, so that layout and comments do not count."""

    def walk(node, around):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt | ast.ExceptHandler):
                own = ast.unparse(child)
                own = own.partition(":\n")[0] if hasattr(child, "body") else own
                if not (isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)):
                    names = child.names if isinstance(child, ast.ImportFrom) else ()
                    parts = [f"{child.module}.{each.name}" for each in names] or [own]
                    yield from ((*around, each) for each in parts)
                yield from walk(child, (*around, getattr(child, "name", None) or own))

    return Counter(walk(ast.parse(code), ()))


def without_other_functions(code, base, functions):
    """Both texts, less the bodies that lie before their first difference or after their last."""
    texts = [each.splitlines(keepends=True) for each in (base, code)]
    head, tail = (len(os.path.commonprefix([lines[::step] for lines in texts])) for step in (1, -1))  # noqa: RUF071
    tail = min(tail, min(map(len, texts)) - head)
    for first, last in functions:
        for lines in texts:
            shift = 0 if last < head else len(lines) - len(texts[0])
            if last < head or first > len(texts[0]) - tail + 1:
                lines[first - 1 + shift : last + shift] = ["\n"] * (last - first + 1)
    return map("".join, texts)


def compare(changes, answers, version, work):
    """A change is the same if the answer gains and loses every statement that the change does."""
    counts = Counter()
    for name in {change["new_file"] for change in changes}:
        group = [change for change in changes if change["new_file"] == name]
        base, answer = (patched(version, name, diff, work, 2) for diff in (None, answers.get(name)))
        if answer is None:
            counts["answer does not fit"] += len(group)
            continue
        tops = [
            x
            for each in ast.parse(base).body
            for x in (each.body[1:] if isinstance(each, ast.ClassDef) else [each])
        ]
        functions = [
            (min(x.lineno for x in (each, *each.decorator_list)), each.end_lineno)
            for each in tops
            if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        before, after = map(statements, without_other_functions(answer, base, functions))
        their_gain, their_loss = after - before, before - after
        for change in group:
            ours = patched(version, name, change["diff"].encode(), work, 1)
            try:
                before, after = map(statements, without_other_functions(ours, base, functions))
            except SyntaxError:  # as for an `if` that becomes the `elif` of another change
                counts["no program by itself"] += 1
                print(f"  no program by itself: {name} {change['scope']}")
                continue
            gain, loss = after - before, before - after
            scopes = {each[:-1][:2] for each in gain + loss}
            if gain <= their_gain and loss <= their_loss:
                counts["same"] += 1
            elif any(each[:-1][:2] in scopes for each in their_gain + their_loss):
                counts["differs"] += 1
                print(f"  differs: {name} {change['scope']} ({change['verdict']})")
            else:
                counts["dropped by slime"] += 1
    return counts


def rebased(diffs, allow, old, new, work):
    """The report's changes, and how long they took."""
    bases = "--image", f"pypi:sglang=={old}", "--onto", f"pypi:sglang=={new}"
    call = *IMAGEPATCH, "rebase", "--json", "-r", write_recipe(diffs, work, allow), *bases, "--output", old
    timed = measure(["sh", "-c", '"$@" >report.json || test $? = 1', "-", *call], cwd=work)
    (recipe,) = json.loads((work / "report.json").read_text())["rebased"]
    return recipe["changes"], timed


def without_conflicts(files, changes):
    return files.keys() - {each["file"] for each in changes if each["verdict"] == "conflict"}


def from_named_release(diffs, old, new, work):
    """How many files are carried if every diff starts from the release that its folder is named after."""
    work.mkdir()
    fit, allow = fitting(diffs, old, work)
    carried = without_conflicts(fit, rebased(fit, allow, old, new, work)[0])
    return {"rebase": len(carried), "git": other_tools(diffs, (old, new), work)["git"]}


def carry(clone, old, new, work):
    diffs = diffs_of(clone, old)
    if not diffs:
        sys.exit(f"{clone} lacks commit {COMMIT} of THUDM/slime")
    counts = Counter(files=len(diffs)) + other_tools(diffs, (old, *BETWEEN.get(old, ()), new), work)
    # Downloads are not timed.
    run(*IMAGEPATCH, "cat", "--image", f"pypi:sglang=={new}", "sglang/__init__.py")
    changes = []
    for base, group in by_base(diffs, old).items():
        fit, allow = fitting(group, base, work)
        found, timed = rebased(fit, allow, base, new, work)
        carried = without_conflicts(fit, found)
        counts.update({"fit the wheel": len(fit), "rebase": len(carried)})
        changes += found
        times = f"{timed.seconds:.1f} s, {timed.cpu_seconds:.1f} s of CPU"
        print(f"{base} to {new}: {len(carried)} of {len(group)} files, {times}")
    named = from_named_release(diffs, old, new, work / "named") if old in BETWEEN else counts
    counts.update({f"{tool}, named release": named[tool] for tool in ("rebase", "git")})
    counts.update(f"changes {each['verdict']}" for each in changes)
    print(f"  the patch for {old}: {dict(counts)}", flush=True)
    if answers := answers_of(clone, new):
        compared = compare([each for each in changes if each["diff"]], answers, new, work)
        print(f"  against slime's own: {dict(compared)}", flush=True)
        counts += compared
    return counts


def main(clone, *firsts):
    total = Counter()
    for old, new in itertools.pairwise(VERSIONS):
        if old in (firsts or VERSIONS):
            with tempfile.TemporaryDirectory() as work:
                total += carry(Path(clone), old, new, Path(work))
    print(f"in all: {dict(total)}")
    for tool in ("rebase", "git", "patch", "rebase, named release", "git, named release"):
        print(f"{tool}: {total[tool]} of {total['files']} files, {total[tool] / total['files']:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
