"""The edits that `new` finds for a changed file."""

import ast
import copy
import random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from imagepatch.author.yaml_text import comment, yaml_text
from imagepatch.errors import CheckError, UsageError
from imagepatch.recipe.load import parse_recipe
from imagepatch.rewrite import review
from tests.author.trees import SITE, drafted, image_of, planned, same_ast

SOURCE = '''"""Doc."""
import os
from hub import cached_download, login

KINDS = {
    "a": 1,  # first
    "b": 2,
}


class Backend:
    @jit
    def load(self, image, wait: int = 5):
        if image.fast:
            image = image.numpy()
        elif image.slow:
            log("slow", 1)
        return Ids(n=wait), Text(n=wait)

    def save(self, image):
        try:
            image = image.numpy()
        except OSError:
            image = image.numpy()
        return [os.sep, f"{image}/x", True]
'''


def edits_of(draft):
    return [{k: v for k, v in edit.items() if k != "file"} for edit in yaml.safe_load(draft.text())["edits"]]


def result_of(draft, source, file="pkg/m.py"):
    plan = planned(draft, image_of({file: source}))
    assert plan.ok, plan.error().message
    return next(iter(plan.changes.values())).content


def draft_for(after, before=SOURCE):
    return drafted("pkg/m.py", image_of({"pkg/m.py": before.encode()}), after.encode())


LOAD = {"in": "Backend.load"}


@pytest.mark.parametrize(
    ("old", "new", "edit"),
    [
        (
            "image.numpy()",
            "image.cpu().numpy()",
            LOAD | {"replace": "image.numpy()", "with": "image.cpu().numpy()"},
        ),
        ("int = 5", "int = 60", LOAD | {"replace": "wait: int = 5", "with": "wait: int = 60"}),
        ("Text(n=wait", "Text(n=wait, k=1", LOAD | {"replace": "Text(n=wait)", "with": "Text(n=wait, k=1)"}),
        ("    @jit\n", "", LOAD | {"delete": "@jit"}),
        ("if image.slow", "if not image", LOAD | {"replace": "elif image.slow:", "with": "elif not image:"}),
        ("2,\n", '2,\n    "c": 3,\n', {"in": "KINDS", "insert": '"c": 3', "after": '"b": 2'}),
        ("login\n", "login\nimport sys\n", {"import": "import sys"}),
        (
            "def save",
            "def store",
            {"in": "Backend", "replace": "def save(self, image):", "with": "def store(self, image):"},
        ),
        (
            "OSError:\n            image = image.numpy()",
            "OSError:\n            image = image.tolist()",
            {
                "in": "Backend.save",
                "inside": "except OSError:",
                "replace": "image.numpy()",
                "with": "image.tolist()",
            },
        ),
    ],
)
def test_one_change_is_one_small_edit(old, new, edit):
    after = SOURCE.replace(old, new, 1)
    draft = draft_for(after)
    assert edits_of(draft) == [edit]
    assert result_of(draft, SOURCE.encode()) == after.encode()
    assert len(draft.examples[0]["before"].splitlines()) <= 7
    second = planned(draft, image_of({"pkg/m.py": after.encode()}))
    assert second.reports[0].outcome == ("drifted" if "delete" in edit else "present")

    # Another release: reformatted, with new code that repeats the old, and the methods in another order.
    def upstream(source):
        tree = ast.parse(source + "\ndef other(image):\n    return image.numpy()\n")
        next(node for node in tree.body if isinstance(node, ast.ClassDef)).body.reverse()
        return ast.unparse(tree).encode() + b"\n"

    assert same_ast(result_of(draft, upstream(SOURCE)), upstream(after))


def test_new_comments_come_along_and_old_ones_stay_single():
    after = SOURCE.replace("1,  # first", "7,  # first").replace(
        "        return Ids", "        # Why.\n        os.sync()  # now\n        return Ids"
    )
    assert result_of(draft_for(after), SOURCE.encode()) == after.encode()


def test_an_editor_that_changed_the_line_endings_changes_none_in_the_image():
    after = SOURCE.replace("True", "False")
    assert result_of(draft_for("\ufeff" + after.replace("\n", "\r\n")), SOURCE.encode()) == after.encode()


def mutated(rng):
    tree = ast.parse(SOURCE)
    for _ in range(rng.randint(1, 3)):
        lists = [
            value
            for node in ast.walk(tree)
            for name, value in ast.iter_fields(node)
            if _is_list(node, name, value)
        ]
        items = rng.choice(lists)
        at = rng.randrange(len(items))
        is_block = isinstance(items[0], ast.stmt)
        match rng.randrange(4):
            case 0 if len(items) > 1 and not isinstance(items[at], ast.Import):
                del items[at]
            case 1 if not isinstance(items[at], ast.FunctionDef | ast.ClassDef):
                items.insert(rng.randint(0, len(items)), copy.deepcopy(items[at]))
            case 2:
                rng.shuffle(items)
            case _ if is_block:
                items[at] = ast.If(ast.Constant(rng.random()), [items[at]], [])
            case _:
                items[at] = ast.Tuple([items[at], ast.Constant("$X: '\"\n")])
    return ast.unparse(tree) + "\n"


def _is_list(node, name, value):
    return (
        name in ("body", "args", "elts")
        and isinstance(value, list)
        and value
        and not isinstance(node, ast.arguments)
    )


def test_random_changes_are_reproduced_and_never_made_twice():
    rng, structural, tried = random.Random(0), 0, 0
    while tried < 60:
        after = mutated(rng)
        # Shuffled statements may come to stand after a `return`, which no recipe may do unasked.
        if not same_ast(after, SOURCE) and not review(SOURCE.encode(), after.encode(), "m.py").findings:
            draft = draft_for(after)
            result = result_of(draft, SOURCE.encode())
            assert same_ast(result, after), draft.text()
            assert not planned(draft, image_of({"pkg/m.py": result})).changes, draft.text()
            structural += not draft.side_files and bool(draft.examples)
            tried += 1
    assert structural >= 57


@pytest.mark.parametrize("file", ["pkg/m.py", "/app/m.py"])
def test_what_no_pattern_can_say_falls_back_to_a_diff(file):
    draft = drafted(file, image_of({file: b"f(a=g(), b=h())\n"}), b"f(b=h(), a=g())\n")
    assert edits_of(draft)[0]["patch"] in draft.side_files
    assert draft.text().startswith("# Fell back to a diff")
    assert result_of(draft, b"f(a=g(), b=h())\n", file) == b"f(b=h(), a=g())\n"


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        (b'{\n  "a": 1,\n  "b": 1\n}\n', b'{\n  "a": 1,\n  "b": 2\n}\n', ["text", "with"]),
        (b"x\r\ny\r\nx\r\n", b"x\r\ny\r\nx\r\nz\r\n", ["text", "with"]),
        (b"a\nb\nc\n", b"a\nc\n", ["text", "with"]),
        (b"", b" \tnew \n\n", ["overwrites", "write"]),
        (b"\0\1", b"\0\xff", ["overwrites", "copy"]),
    ],
)
def test_files_that_are_not_python(before, after, keys):
    files = image_of({"pkg/data": before})
    draft = drafted("pkg/data", files, after)
    assert [list(edit) for edit in edits_of(draft)] == [keys]
    assert planned(draft, files).changes[f"{SITE}/pkg/data"].content == after


@pytest.mark.parametrize(
    ("after", "error", "said"),
    [
        (SOURCE, CheckError, "already"),
        (SOURCE + "# note\n", CheckError, "only comments or layout"),
        (SOURCE + "def (\n", UsageError, "line 26"),
        (SOURCE.replace("import os\n", ""), CheckError, "rejected: `os` would be undefined"),
    ],
)
def test_a_change_that_is_none_or_is_broken_gives_no_recipe(after, error, said):
    with pytest.raises(error, match=said):
        draft_for(after)


def test_a_change_with_a_finding_says_where_its_allow_can_go():
    with pytest.raises(CheckError) as refusal:
        draft_for(SOURCE.replace("import os\n", ""))
    assert "allow:" in refusal.value.hint
    assert "write a recipe with the diff as a `patch` edit" in refusal.value.hint


@pytest.mark.parametrize(
    ("version", "specifier"),
    [
        ("5.5.0", ">=5.5.0"),
        ("0.19.1.dev6+g6d4a8e6d2", ">=0.19.1.dev0"),
        ("2.9.0+cu130", ">=2.9.0"),
        ("1.0odd", "*"),
    ],
)
def test_requires_admits_the_version_in_the_image(version, specifier):
    metadata = {f"pkg-{version}.dist-info/METADATA": f"Name: pkg\nVersion: {version}\n".encode()}
    draft = drafted("pkg/m.py", image_of({"pkg/m.py": b"x = 1\n", **metadata}), b"x = 2\n")
    assert yaml.safe_load(draft.text())["requires"] == {"pkg": specifier}


AWKWARD = [*" \t\n\r:#'\"-|>{[@&*!%\\é\u201c\x1b\x85\u2028", "a", "True", "1.10", "---", "null", "=", "<<"]


@given(st.lists(st.sampled_from(AWKWARD), max_size=7).map("".join))
def test_any_text_survives_as_a_value_and_as_a_comment(text):
    document = {"name": "n", "edits": [{"write": text, "file": "a"}, {"file": "b", "write": text}]}
    written = comment(text) + yaml_text(document)
    assert yaml.safe_load(written) == document
    assert [step.edit.content for step in parse_recipe(written, "n.yaml").edits] == [text.encode()] * 2
    assert "\x1b" not in written


def test_a_long_chain_of_clauses():
    before = "if a == 0:\n    pass\n" + "".join(f"elif a == {n}:\n    f({n})\n" for n in range(1, 400))
    assert edits_of(draft_for(before.replace("f(300)", "f(-1)"), before)) == [
        {"replace": "f(300)", "with": "f(-1)"}
    ]


def test_an_editors_bom_and_line_endings_stay_out_of_other_files_too():
    files = image_of({"pkg/run.sh": b"#!/bin/sh\na\nb\n"})
    draft = drafted("pkg/run.sh", files, b"\xef\xbb\xbf#!/bin/sh\r\nc\r\nb\r\n")
    assert [change.content for change in planned(draft, files).changes.values()] == [b"#!/bin/sh\nc\nb\n"]
