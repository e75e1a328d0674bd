"""`diff --against`, and the recipe that it writes."""

import json

import pytest

from tests.audit.variants import BUGGY, FIXED, PRICES, PYTHON, write_recipe
from tests.diff.rig import SHOP, built, changes, image, installed, report, shown, uncovered
from tests.python_env.layouts import zipped
from tests.support.images import SITE, Member, write_layout
from tests.support.programs import run


def editable(sources):
    origin = json.dumps({"url": "file:///work", "dir_info": {"editable": True}})
    members = installed({"__editable__.shop.pth": "/work/src\n"}, direct_url__json=origin)
    return (
        members
        | {f"work/src/{name}": text for name, text in sources.items()}
        | {"work/.git/index": str(sources)}
    )


def unpacked(location, folder):
    """Each file of the site folder with its mode, as umoci finds it."""
    run("umoci", "raw", "unpack", "--rootless", "--image", location.removeprefix("oci:"), folder)
    paths = (path for path in (folder / SITE).rglob("*") if path.is_file() and path.name != "RECORD")
    return {path.relative_to(folder): (path.read_bytes(), path.stat().st_mode) for path in paths}


def test_the_recipe_builds_the_same_files_from_the_clean_base(tmp_path):
    more = {
        "shop/note.py": "A = 1\n",
        "shop/stop.py": BUGGY,
        "shop/a.json": "[1]\n",
        "shop/old.bin": b"\0",
        "shop/run.sh": "",
    }
    members = installed(SHOP | more)
    base = image(tmp_path, "base", members)
    later = {
        "prices.py": FIXED,
        "note.py": "A = 1  # reviewed\n",
        "stop.py": BUGGY.replace("    print", "    return 0\n    print"),
        "a.json": "[2]\n",
        ".wh.tax.py": "",
        ".wh.old.bin": "",
        "new/data.bin": b"\0\xff",
        "new/tool.sh": Member(b"echo\n", mode=0o755),
        "run.sh": Member(b"echo\n", mode=0o755),
    }
    edited = image(
        tmp_path,
        "edited",
        members,
        {f"{SITE}/shop/{name}": each for name, each in later.items()} | {f"{SITE}/hook.pth": "/x\n"},
    )
    recipe = tmp_path / "hot fix.yaml"
    found = report("diff", edited, "--against", base, "--output", recipe, exits=1)
    diffs = {file["path"]: file["diff"] for file in found["files"]}
    assert len(diffs) == len(later) + 1
    assert "-    return sum(items)\n+    return sum(map(int, items))\n" in diffs[f"/{PRICES}"]
    assert "Binary files" in diffs[f"/{SITE}/shop/new/data.bin"]
    assert "replace:" in recipe.read_text()
    rebuilt = built(base, recipe)
    assert unpacked(rebuilt, tmp_path / "rebuilt") == unpacked(edited, tmp_path / "edited")
    for options in ([], ["--against", base]):
        found = report("diff", rebuilt, *options)
        assert (len(found["explained"]), found["uncovered"]) == (len(diffs), [])


def test_it_sees_what_record_cannot(tmp_path):
    old = {f"{SITE}/old-2.0.egg-info/PKG-INFO": "Name: old\nVersion: 2.0\n", f"{SITE}/old/x.py": ""}
    base = image(tmp_path, "base", installed(), old)
    forged = image(
        tmp_path, "forged", installed(SHOP | {"shop/prices.py": FIXED}), old | {f"{SITE}/old/x.py": "1"}
    )
    report("diff", forged)
    assert changes(forged, "--against", base) == {"shop/prices.py": "changed", "old/x.py": "changed"}
    checkout = image(tmp_path, "checkout", editable(SHOP))
    edited = image(tmp_path, "edited", editable(SHOP | {"shop/prices.py": FIXED, "shop/kernel.cu": ""}))
    assert uncovered(report("diff", edited)) == {("editable", "/work")}
    report("diff", checkout, "--against", base)
    assert changes(edited, "--against", base) == {"/work/src/shop/prices.py": "changed"}
    recipe = tmp_path / "fix.yaml"
    assert len(changes(edited, "--against", checkout, "--output", recipe)) == 2
    report("diff", built(checkout, recipe), "--against", edited, exits=0)


def test_what_the_recipe_allows_is_said_last_and_in_the_report(tmp_path):
    base = image(tmp_path, "base", installed())
    edited = image(tmp_path, "edited", installed(), {PRICES: BUGGY.replace("sum(items)", "sum(things)")})
    words = "diff", edited, "--against", base, "--output", tmp_path / "fix.yaml"
    (note,) = report(*words, exits=1)["notes"]
    assert "`things` would be undefined" in note
    assert shown(*words, exits=1).stdout.endswith(f"warning: {note}\n")


def test_a_change_of_mode_alone(tmp_path):
    base = image(tmp_path, "base", installed())
    recipe = tmp_path / "fix.yaml"
    report(
        "diff",
        image(tmp_path, "umask", installed(), {PRICES: Member(BUGGY.encode(), mode=0o664)}),
        "--against",
        base,
    )
    edited = image(tmp_path, "edited", installed(), {PRICES: Member(BUGGY.encode(), mode=0o755)})
    (file,) = report("diff", edited, "--against", base, "--output", recipe, exits=1)["files"]
    assert (file["path"], file["detail"]) == (f"/{PRICES}", "its mode is 0755, and --against has 0644")
    rebuilt = built(base, recipe)
    assert unpacked(rebuilt, tmp_path / "rebuilt") == unpacked(edited, tmp_path / "edited")
    report("diff", rebuilt, "--against", base)


def test_other_versions_are_named_and_not_compared(tmp_path):
    base = image(tmp_path, "base", installed() | installed({"a.py": "1"}, "a") | installed({"b.py": ""}, "b"))
    newer = image(
        tmp_path, "newer", installed() | installed({"a.py": "2"}, "a", "2.0") | installed({"c.py": ""}, "c")
    )
    found = report("diff", newer, "--against", base, "--output", tmp_path / "none.yaml")
    assert {each["package"] for each in found["uncovered"]} == {"a 2.0", "b 1.0", "c 1.0"}
    assert not (tmp_path / "none.yaml").exists()
    unrelated = image(tmp_path, "unrelated", installed(version="2.0"))
    assert "shop 1.0" in report("diff", base, "--against", unrelated, exits=2)["error"]["hint"]


def test_a_change_that_both_have_stays_listed(tmp_path):
    edited = image(tmp_path, "edited", installed(), {PRICES: FIXED})
    assert "--against has the same" in shown("diff", edited, "--against", edited, exits=1).stdout
    patched = built(
        edited, write_recipe(tmp_path, edits=[{"file": "shop/prices.py", "delete": "print(items)"}])
    )
    assert changes(patched, "--against", edited) == {"shop/prices.py": "changed"}


@pytest.mark.slow
def test_wheels_are_those_for_the_images_python(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    for tag in ("cp311", "cp312"):
        members = {
            name.removeprefix(f"{SITE}/"): each
            for name, each in installed({"shop/built_for.py": tag}).items()
        }
        (tmp_path / f"shop-1.0-{tag}-{tag}-linux_x86_64.whl").write_bytes(zipped(members))
    for version in ("3.12", "3.11"):
        members = PYTHON | installed({"shop/built_for.py": f"cp{version.replace('.', '')}"})
        members = {name.replace("3.12", version): each for name, each in members.items()}
        report("diff", write_layout(tmp_path / version, [members]), "--against", "pypi:shop==1.0")


@pytest.mark.slow
def test_wheels_give_diffs_and_a_recipe(tmp_path, monkeypatch):
    files = SHOP | {"shop/large.so": bytes(17 << 20)}
    wheel = {name.removeprefix(f"{SITE}/"): each for name, each in installed(files).items()}
    (tmp_path / "shop-1.0-py3-none-any.whl").write_bytes(zipped(wheel))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    others = installed({"other.py": ""}, "other")
    base = image(tmp_path, "base", installed(files | {"../../../bin/shop": ""}, INSTALLER="pip") | others)
    assert report("diff", base, "--against", "pypi:shop==1.0")["uncovered"] == []
    forged = image(
        tmp_path, "forged", installed(files | {"shop/prices.py": FIXED, "shop/large.so": b"\1" * (17 << 20)})
    )
    recipe = tmp_path / "fix.yaml"
    assert set(changes(forged, "--against", "pypi:shop==1.0", "--output", recipe)) == {
        "shop/prices.py",
        "shop/large.so",
    }
    assert "Left out, as it is a link or has over 16 MiB" in recipe.read_text()
    assert shown("cat", "--image", built(base, recipe), "shop/prices.py").stdout == FIXED
    newer = image(tmp_path, "newer", installed(version="2.0"))
    assert "shop 2.0" in report("diff", newer, "--against", "pypi:shop==1.0", exits=2)["error"]["hint"]


def test_a_loose_file_in_a_folder_that_the_clean_image_lacks(tmp_path):
    base, copy = image(tmp_path, "base", installed()), "root/.local/lib/python3.12/site-packages/shop.py"
    edited = image(tmp_path, "edited", installed(), {copy: FIXED})
    assert changes(edited, "--against", base, "--output", tmp_path / "fix.yaml") == {f"/{copy}": "added"}
    report("diff", built(base, tmp_path / "fix.yaml"), "--against", edited)


def test_the_recipe_names_what_it_lacks(tmp_path):
    base = image(tmp_path, "base", installed())
    later = {PRICES: FIXED, "patches/hook.py": "", f"{SITE}/other.py": "A = 2\n"}
    config = {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin", "PYTHONPATH=/patches"]}
    edited = image(
        tmp_path, "edited", installed(), installed({"other.py": ""}, "other"), later, config=config
    )
    assert report("diff", edited, "--against", base, "--output", tmp_path / "fix.yaml", exits=1)["notes"] == [
        "Not compared in full: other 1.0: --against has no such package",
        f"Left out, as --against does not cover it: /{SITE}/other.py",
        "Not compared, though Python imports from there: /patches",
        "Left out, as they are variables: PYTHONPATH",
    ]
