import pytest

from imagepatch.author.compose import compose
from imagepatch.author.wanted_files import from_diff
from imagepatch.errors import CheckError, UsageError
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.launch import Launch
from imagepatch.rewrite.diff.unified import diff_bytes
from tests.author.trees import HEADING, LAUNCH, SITE, image_of, planned

FILES = image_of(
    {"pkg/__init__.py": b"", "pkg/a.py": b"x = f(1)\n", "pkg/b.py": b"y = 1\n", "pkg/c.txt": b"c\n"}
)
FIX = diff_bytes(b"x = f(1)\n", b"x = f(2)\n", "python/pkg/a.py")
KERNEL = diff_bytes(b"a\n", b"b\n", "csrc/k.cu")


def draft_for(diff, only=(), file=None):
    return compose(
        from_diff(Environment(FILES, LAUNCH), diff, "pr.diff", None, only, file), HEADING, FILES, LAUNCH
    )


def changes_of(draft):
    return {
        path.removeprefix(f"{SITE}/"): each.content for path, each in planned(draft, FILES).changes.items()
    }


def test_a_pull_request_gives_edits_for_what_the_image_has_and_names_the_rest():
    others = [
        diff_bytes(b"c\n", b"d\n", "python/pkg/c.txt"),
        diff_bytes(None, b"z = 1\n", "python/pkg/sub/new.py"),
        diff_bytes(b"y = 0\n", b"y = 1\n", "python/pkg/b.py"),
        diff_bytes(None, b"t\n", "test/test_a.py"),
        diff_bytes(b"a\n", b"b\n", "README.md"),
    ]
    draft = draft_for(FIX + b"".join(others))
    assert changes_of(draft) == {"pkg/a.py": b"x = f(2)\n", "pkg/c.txt": b"d\n", "pkg/sub/new.py": b"z = 1\n"}
    assert [note.rpartition(" ")[2] for note in draft.notes] == ["test_a.py", "README.md", "pkg/b.py"]
    assert not draft.side_files


def test_deleted_and_moved_files_keep_the_diff():
    moved = b"diff --git a/python/pkg/b.py b/python/pkg/d.py\n"
    moved += b"rename from python/pkg/b.py\nrename to python/pkg/d.py\n"
    draft = draft_for(FIX + moved + diff_bytes(b"c\n", None, "python/pkg/c.txt"))
    assert changes_of(draft) == {
        "pkg/a.py": b"x = f(2)\n",
        "pkg/b.py": None,
        "pkg/d.py": b"y = 1\n",
        "pkg/c.txt": None,
    }
    assert "Fell back to a diff" in draft.text()
    assert "replace" in draft.edits[1]


def test_compiled_source_is_left_out_only_on_request():
    with pytest.raises(UsageError, match="compiled source"):
        draft_for(FIX + KERNEL)
    assert changes_of(draft_for(FIX + KERNEL, only=["pkg/*"])) == {"pkg/a.py": b"x = f(2)\n"}


def test_file_names_the_target_of_a_diff_between_two_copies():
    diff = diff_bytes(b"x = f(1)\n", b"x = f(2)\n", "edited.py")
    assert changes_of(draft_for(diff, file="pkg/a.py")) == {"pkg/a.py": b"x = f(2)\n"}


@pytest.mark.parametrize(
    ("diff", "said"),
    [
        (FIX.replace(b"f(1)", b"f(0)"), r"(?s)drifted: hunk 1.*nearest +1 \| x = f\(1\)"),
        (FIX + diff_bytes(b"a\n", b"b\n", "python/pkg/gone.py"), "no pkg/gone.py"),
        (FIX.replace(b"pkg/", b"other/"), "has none of the files"),
    ],
)
def test_a_diff_for_another_release_gives_no_recipe(diff, said):
    with pytest.raises(CheckError, match=said):
        draft_for(diff)


@pytest.mark.parametrize("editable", [True, False])
def test_a_checkout_in_the_working_directory_does_not_decide_the_paths(editable):
    package = {"pkg/__init__.py": b"", "pkg/a.py": b"x = f(1)\n"}
    others = ["test/one.py", "test/two.py", "docs/README.md"]
    files = image_of(
        {f"/src/python/{name}": content for name, content in package.items()}
        | {f"/src/{name}": b"a\n" for name in others}
        | {"/src/README.md": b"other\n", "pkg-1.0.dist-info/METADATA": b""}
        | ({"pkg.pth": b"/src/python\n"} if editable else package)
    )
    launch = Launch(working_dir="/src")
    diff = FIX + b"".join(diff_bytes(b"a\n", b"b\n", name) for name in others)
    wanted = from_diff(Environment(files, launch), diff, "pr.diff", None, (), None)
    draft = compose(wanted, HEADING, files, launch)
    assert ([edit["file"] for edit in draft.edits], draft.requires) == (["pkg/a.py"], {"pkg": ">=1.0"})


def test_a_diff_that_was_made_in_the_container_names_files_as_import_does():
    assert (
        draft_for(diff_bytes(b"x = f(1)\n", b"x = f(2)\n", f"{SITE}/pkg/a.py")).edits[0]["file"] == "pkg/a.py"
    )


@pytest.mark.parametrize("folder", ["", "python/"])
def test_the_tests_of_another_package_are_not_those_of_the_diff(folder):
    files = image_of({"pkg/__init__.py": b"", "pkg/a.py": b"x = f(1)\n", "tests/__init__.py": b""})
    diff = diff_bytes(b"x = f(1)\n", b"x = f(2)\n", f"{folder}pkg/a.py")
    diff += b"".join(diff_bytes(b"a\n", b"b\n", f"tests/test_{number}.py") for number in range(3))
    wanted = from_diff(Environment(files, LAUNCH), diff, "pr.diff", None, (), None)
    assert [target.file for target in wanted.files] == ["pkg/a.py"]
