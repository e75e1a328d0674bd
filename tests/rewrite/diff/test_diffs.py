"""Reading and writing diffs, judged by the real git and diff."""

import os
import random
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from imagepatch.rewrite.diff.hunks import apply_hunks
from imagepatch.rewrite.diff.lines import split_lines
from imagepatch.rewrite.diff.unified import diff_bytes, parse_diff, unified_diff
from imagepatch.rewrite.edits import EditError
from tests.support.programs import need

SIMPLE = b"--- a/x.py\n+++ b/x.py\n@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"


class Repository:
    def __init__(self, root):
        self.root, self.tree = root, {}
        self.git("init", "-q")

    def git(self, *words, stdin=None):
        command = [need("git"), "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        return subprocess.run(
            command, cwd=self.root, env=env, input=stdin, capture_output=True, check=True
        ).stdout

    def commit(self, tree, message="change"):
        for name in self.tree.keys() - tree.keys():
            (self.root / name).unlink()
        for name, content in tree.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content)
        self.tree = tree
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path)


def patched(tree, diffs):
    result = {
        name: content for name, content in tree.items() if all(d.old_path != name or d.is_copy for d in diffs)
    }
    for diff in diffs:
        applied = apply_hunks(diff, tree[diff.old_path] if diff.old_path else b"", diff.path)
        assert applied.outcome.ok, (diff, applied.finding)
        assert diff.refusal is None
        if diff.new_path:
            result[diff.new_path] = applied.source
    return result


def without_index_lines(diff):
    return b"".join(line for line in diff.splitlines(keepends=True) if not line.startswith(b"index "))


def numbered(word, count=40):
    return "".join(f"{word} {number}\n" for number in range(count)).encode()


def random_lines(rng, count, variety):
    odd = [b"", b"-- a/x", b"++ b/x", b"@@ -1 +1 @@", b"\\ no", b"\xff\x0c", b"a\rb", b"- "]
    return [
        rng.choice(odd) if rng.random() < 0.1 else b"line %d" % rng.randrange(variety) for _ in range(count)
    ]


def histories(seed, versions, variety, files=150):
    """Trees whose files change at random from each to the next."""
    rng = random.Random(seed)
    trees = [{} for _ in range(versions)]
    for number in range(files):
        lines, ending = random_lines(rng, rng.randrange(60), variety), rng.choice([b"\n", b"\n", b"\r\n"])
        for tree in trees:
            for _ in range(rng.randrange(4)):
                at = rng.randint(0, len(lines))
                lines[at : at + rng.randrange(3)] = random_lines(rng, rng.randrange(3), variety)
            if rng.random() > 0.05:
                tree[f"d/f{number}.txt"] = ending.join(lines) + (ending if rng.random() > 0.1 else b"")
    return trees


@pytest.mark.parametrize("variety", [3, 10**6])
@pytest.mark.parametrize("context", [0, 1, 3])
def test_random_git_diffs_apply_once_and_reverse(repository, variety, context):
    before, after = histories(context, 2, variety)
    repository.commit(before)
    repository.commit(after)
    diffs = parse_diff(repository.git("diff", f"-U{context}", "HEAD~"), 1)
    assert patched(before, diffs) == after
    assert patched(after, [diff.reversed() for diff in diffs]) == before
    assert {apply_hunks(d, after.get(d.new_path, b""), d.path).outcome for d in diffs} == {"present"}


@pytest.mark.parametrize("seed", range(3))
def test_a_random_series_of_commits_comes_to_its_net_change(repository, seed):
    trees = histories(seed, 5, 10**6)
    for tree in trees:
        repository.commit(tree, "Fix\n\nAs in:\n" + SIMPLE.decode())
    mails = repository.git("format-patch", "--stdout", "HEAD~4")
    for content in (
        mails,
        without_index_lines(mails.replace(b"a\rb", b"a\x01b")).replace(b"a\x01b", b"a\rb"),
    ):
        diffs = parse_diff(content, 1)
        assert patched(trees[0], diffs) == trees[-1]
        assert {apply_hunks(d, trees[-1].get(d.new_path, b""), d.path).outcome for d in diffs} == {"present"}


@pytest.mark.parametrize("variety", [3, 10**6])
def test_git_applies_the_diffs_that_are_written(repository, variety):
    before, after = histories(7, 2, variety)
    after |= {'d/a "b"\t.txt': b"x\n", "d/é b.txt": b"y\n", "d/empty": b""}
    repository.commit(before)
    diff = b"".join(diff_bytes(before.get(name), after.get(name), "/" + name) for name in before | after)
    repository.git("apply", stdin=diff)
    assert {f"d/{path.name}": path.read_bytes() for path in repository.root.glob("d/*")} == after


def test_every_kind_of_entry_that_git_writes(repository):
    before = {
        "moved": numbered("m"),
        "a b/changed too": numbered("c"),
        "source": numbered("s"),
        "run": b"r\n",
    }
    before |= {"gone": b"g\n", 'é "q"\t\\.py': b"1\n"}
    after = {"new home/é": numbered("m"), "a b/and moved": numbered("c") + b"+", "run": b"r\n", "em pty": b""}
    after |= {"source": b"top\n" + numbered("s"), "copy": numbered("s") + b"more\n", 'é "q"\t\\.py': b"2"}
    repository.commit(before)
    (repository.root / "run").chmod(0o755)
    repository.commit(after)
    for options, strip in ((["-C"], 1), (["-C", "--no-prefix"], 0), (["--no-renames"], 1)):
        diffs = parse_diff(repository.git("diff", *options, "HEAD~"), strip)
        assert patched(before, diffs) == after
        assert [(d.new_mode, d.reversed().new_mode) for d in diffs if d.path == "run"] == [(0o755, 0o644)]
        assert [d.path for d in diffs if d.is_copy] == ["copy"] * ("-C" in options)


def test_a_series_that_moves_a_file_it_changed(repository):
    trees = [{"a": numbered("a")}, {"a": numbered("a") + b"1\n"}, {"b": numbered("a") + b"2\n", "t": b"t\n"}]
    trees.append({"b": numbered("a") + b"3\n"})
    for tree in trees:
        repository.commit(tree)
    diffs = parse_diff(repository.git("format-patch", "--stdout", "HEAD~3"), 1)
    assert [(diff.old_path, diff.new_path) for diff in diffs] == [("a", "b")]
    assert patched(trees[0], diffs) == trees[-1]


@pytest.mark.parametrize("options", [[], ["--binary"]])
def test_what_cannot_be_applied_is_flagged(repository, options):
    repository.commit({})
    (repository.root / "link").symlink_to("x")
    repository.commit({"logo.png": b"\0\1", "ok.py": b"a\n", "top/in.py": b"a\n"})
    content = repository.git("diff", *options, "HEAD~")
    refusals = {diff.path: diff.refusal for diff in parse_diff(content, 1)}
    assert "binary" in refusals["logo.png"]
    assert "symlink" in refusals["link"]
    assert refusals["ok.py"] is None
    stripped = {diff.path: diff.refusal for diff in parse_diff(content, 2)}
    assert "`strip: 2`" in stripped["ok.py"]
    assert stripped["in.py"] is None
    assert "not a plain path" in parse_diff(SIMPLE.replace(b"/x", b"/../x"), 1)[0].refusal


def test_gnu_diff_of_two_folders(tmp_path):
    before, after = ({name: text for name, text in tree.items() if text} for tree in histories(9, 2, 10**6))
    for folder, tree in (("old", before), ("new", after)):
        (tmp_path / folder / "d").mkdir(parents=True)
        for name, content in tree.items():
            (tmp_path / folder / name).write_bytes(content)
    command = [need("diff"), "-ruNa", "old", "new"]
    content = subprocess.run(
        command, cwd=tmp_path, capture_output=True, env={"TZ": "EST5"}, check=False
    ).stdout
    assert patched(before, parse_diff(content, 1)) == after


@pytest.mark.parametrize(
    "content",
    [
        SIMPLE.replace(b"\n", b"\r\n"),
        SIMPLE.decode().replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf" + SIMPLE,
        SIMPLE.rstrip(),
        SIMPLE + b"\n\n",
        SIMPLE.replace(b"a/x.py", b"x.py.orig\t2025-01-01 10:00:00"),
    ],
)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_diff_as_people_save_it(content, ending):
    before, after = (text.replace(b"\n", ending) for text in (b"a\nb\nc\n", b"a\nB\nc\n"))
    assert patched({"x.py": before}, parse_diff(content, 1)) == {"x.py": after}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "no unified diff"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x1b[1m" + SIMPLE.replace(b"\n", b"\n\x1b[m"), "--no-color"),
        (SIMPLE[:-3], "middle of a hunk"),
        (SIMPLE + b"+d\n", "line 8 of the diff belongs to no hunk"),
        (SIMPLE.replace(b" a\n", b"a\n"), "line 4"),
        (SIMPLE + b"...\n@@ -9 +9 @@\n-a\n+b\n", "does not follow"),
        (SIMPLE.replace(b"-1,3 +1,3", b"..."), "should begin a hunk"),
        (b"diff --git a/x b/x\nindex 1234567..89abcde 100644\n", "should begin"),
        (b"diff --git a/x b/x\nnew file mode 100644\nindex 0000000..89abcde\n", "announces"),
        (b"diff --cc x\n", "merge"),
        (SIMPLE + SIMPLE, "again"),
    ],
)
def test_a_damaged_diff_is_refused_with_the_cause(content, said):
    with pytest.raises(EditError) as error:
        parse_diff(content, 1)
    assert said in error.value.message + error.value.hint


def test_no_mutation_of_a_diff_crashes(repository):
    trees = histories(1, 3, 5, files=3)
    for tree in trees:
        repository.commit(tree)
    lines = repository.git("format-patch", "--stdout", "HEAD~2").splitlines(keepends=True)
    rng, parsed = random.Random(0), 0
    for _ in range(1500):
        mutant, at = list(lines), rng.randrange(len(lines))
        mutant[at : at + rng.randrange(2)] = [
            rng.choice(lines)[: rng.choice([2, 9, 999, 999])]
        ] * rng.randrange(2)
        with suppress(EditError):
            for diff in parse_diff(b"".join(mutant), 1):
                result = apply_hunks(diff, trees[0].get(diff.old_path, b""), diff.path)
                assert result.outcome.ok or result.finding
            parsed += 1
    assert parsed > 100


def test_the_text_of_a_report():
    assert unified_diff(b"a\n", b"a\n", "/x") == ""
    assert unified_diff(b"\xff\n", b"b", "/x") == (
        "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-\\xff\n+b\n\\ No newline at end of file\n"
    )
    assert unified_diff(None, b"\0", "/x").endswith("Binary files /dev/null and b/x differ\n")


def test_files_that_have_drifted_get_what_git_apply_gives(repository):
    before, after = histories(4, 2, 10**6, files=80)
    rng, outcomes = random.Random(4), Counter()
    for name in sorted(name for name in before.keys() & after.keys() if before[name] != after[name]):
        lines = split_lines(before[name])
        if len(lines) < 10 or b"\r\n" in before[name]:
            continue
        # Not at the top, to which git alone ties a hunk that begins at line 1.
        lines.insert(rng.randrange(1, len(lines)), b"upstream\n")
        drifted, diff = b"".join(lines), diff_bytes(before[name], after[name], "f")
        (repository.root / "f").write_bytes(drifted)
        with suppress(subprocess.CalledProcessError):
            repository.git("apply", stdin=diff)
        result = apply_hunks(parse_diff(diff, 1)[0], drifted, "f")
        assert result.source == (repository.root / "f").read_bytes()
        outcomes[result.outcome] += 1
    assert outcomes["applied"] > 5 < outcomes["drifted"]


def test_a_large_file_in_which_every_line_recurs_gets_a_small_diff():
    rng = random.Random(0)
    lines = [b"%d\n" % rng.randrange(50) for _ in range(5000)]
    changed = [b"7\n" if number % 500 == 9 else line for number, line in enumerate(lines)]
    assert unified_diff(b"".join(lines), b"".join(changed), "x").count("\n") < 120


def test_a_removed_line_of_two_dashes_does_not_end_a_commit_message(repository):
    before, after = {"a": b"1\n", "b.sql": b"--\nx\n"}, {"a": b"2\n", "b.sql": b"x\n"}
    repository.commit(before)
    repository.commit(after)
    for command in (["show"], ["format-patch", "--stdout", "--no-stat", "-1"]):
        assert patched(before, parse_diff(repository.git(*command), 1)) == after


def test_a_module_that_diff_only_mentions_is_not_dropped_in_silence():
    diffs = parse_diff(b"Only in b/p: __pycache__\nOnly in b/p: new.py\n" + SIMPLE, 1)
    assert [diff.path for diff in diffs] == ["p/new.py", "x.py"]
    assert "diff -ruN" in diffs[0].refusal
