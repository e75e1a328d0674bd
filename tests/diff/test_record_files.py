"""`diff` with nothing but the image."""

import hashlib
import json

import pytest

from tests.audit.variants import BUGGY, FIXED, PRICES, ROWS, Variant, write_recipe
from tests.diff.rig import SHOP, built, changes, image, installed, report, row, short, shown, uncovered
from tests.support.images import SITE, hardlink, symlink

TAX = f"{SITE}/shop/tax.py"
SEDDED = BUGGY + "DEBUG = True\n"
LAUNCHER = "import sys\nfrom shop.cli import main\nif __name__ == '__main__':\n    sys.exit(main())\n"


def test_changed_missing_and_added_files_are_listed(tmp_path):
    assert report("diff", image(tmp_path, "clean", installed()))["hashed"] == 5
    later = {
        PRICES: BUGGY.replace("sum", "max"),
        f"{SITE}/shop/.wh.tax.py": "",
        f"{SITE}/shop/new/extra.py": "",
        f"{SITE}/shop/alone.pyc": b"\0",
        f"{SITE}/shop/__init__.py": symlink("__init__.py"),
        f"{SITE}/shop/\x1b[2J.py": "",
    }
    location = image(tmp_path, "sed", installed(), later)
    assert changes(location) == {
        "shop/prices.py": "changed",
        "shop/__init__.py": "changed",
        "shop/tax.py": "missing",
        "shop/new/extra.py": "added",
        "shop/alone.pyc": "added",
        "shop/\x1b[2J.py": "added",
    }
    text = shown("diff", location, exits=1).stdout
    assert PRICES in text
    assert "\x1b" not in text


def test_bytecode_shared_files_links_and_odd_rows_are_no_alarm(tmp_path):
    rows = (
        "shop/__pycache__/gone.cpython-312.pyc,,\n\n"
        + row("shop\\windows.py", "x")
        + "shop/windows.py,,\n"
        + row("shop/__pycache__/tax.cpython-312.pyc", "old")
        + f"shop/hex.py,sha256={hashlib.sha256(b'x').hexdigest()},1\n"
        + f'"shop/a,b.py",sha512={hashlib.sha512(b"x").hexdigest()},1\n'
    )
    members = installed(SHOP | {"tests/__init__.py": "first"}, rows=rows)
    members |= installed({"tests/__init__.py": "second"}, "other")
    members |= {
        f"{SITE}/shop/{name}": "x"
        for name in ("hex.py", "windows.py", "a,b.py", "prices.pyc", "__pycache__/tax.cpython-312.pyc")
    }
    members[ROWS] = "\ufeff" + members[ROWS].rstrip()
    members |= {"cache/tax.py": members[TAX], TAX: symlink("/cache/tax.py")}
    found = report("diff", image(tmp_path, "clean", members))
    assert found["uncovered"] == []
    later = {f"{SITE}/{name}": "y" for name in ("tests/__init__.py", "shop/hex.py", "shop/a,b.py")}
    assert len(changes(image(tmp_path, "sed", members, later | {"cache/tax.py": ""}))) == 4


def test_scripts_may_change_in_their_shebang_alone(tmp_path):
    scripts = {
        "../../../bin/shop": f"#!/build/venv/bin/python\n{LAUNCHER}",
        "../../../bin/tool": "#!/build/venv/bin/python\nprint(1)\n",
        "../../../bin/plain": "#!python\nprint(1)\n",
    }
    members = installed(SHOP | scripts, entry_points__txt="[console_scripts]\nshop = shop.cli:main\n")
    moved = {
        f"usr/local/bin/{name.rpartition('/')[2]}": "#!/opt/bin/python3\n" + text.partition("\n")[2]
        for name, text in scripts.items()
    }
    assert uncovered(report("diff", image(tmp_path, "moved", members, moved))) == {
        ("shebang", "/usr/local/bin/tool")
    }
    for number, state in enumerate((members, moved)):
        for name, old, new in (
            ("shop", "shop.cli", "evil.cli"),
            ("tool", "(1)", "(12)"),
            ("plain", "(1)", "(2)"),
        ):
            path = f"usr/local/bin/{name}"
            location = image(
                tmp_path, f"{name}{number}", members, state, {path: state[path].replace(old, new)}
            )
            assert changes(location)[f"/{path}"] == "changed"


def test_what_record_cannot_cover_is_named(tmp_path):
    origin = json.dumps({"url": "file:///work/my%20app", "dir_info": {"editable": True}})
    members = {
        **installed(rows="shop/generated.py,,\n"),
        **installed({"__editable__.app.pth": "/work/my app\n"}, "app", direct_url__json=origin),
        **installed({"space/one/__init__.py": ""}, "space.one"),
        "work/my app/app.py": "",
        "patches/vllm/__init__.py": "",
        "usr/local/lib/python3.12/sitecustomize.py": "",
        f"{SITE}/old-2.0.egg-info/PKG-INFO": "Name: old\nVersion: 2.0\n",
        f"{SITE}/linked.egg-link": "/work/linked\n.",
        **{f"{SITE}/{name}": "" for name in ("shop/generated.py", "old/x.py", "hook.pth", "space/two/x.py")},
    }
    location = image(
        tmp_path, "mixed", members, config={"Env": ["PATH=/usr/local/bin", "PYTHONPATH=/patches"]}
    )
    assert uncovered(report("diff", location)) == {
        ("editable", "/work/my app"),
        ("editable", "/work/linked"),
        ("no-record", "old-2.0.egg-info"),
        ("no-hash", "shop/generated.py"),
        ("loose", "hook.pth"),
        ("loose", "space/two/x.py"),
        ("loose", "/usr/local/lib/python3.12/sitecustomize.py"),
        ("import-path", "/patches"),
    }
    assert "hook.pth" in shown("diff", location).stdout
    assert "not-run" in shown("diff", image(tmp_path, "empty")).stdout


def test_without_conda_meta_only_sources_can_raise_an_alarm(tmp_path):
    config = "PREFIX = '{}'  # /usr/local/src/conda/shop"
    members = installed(
        SHOP | {"shop/a.so": b"\0", "shop/a.h": "", "shop/config.py": config}, INSTALLER="pip"
    )
    packaged = {
        "shop/a.so": b"\0\1",
        "shop/.wh.a.h": "",
        "shop/config.py": config.format("/opt"),
        "shop/test.py": "",
        "shop-1.0.dist-info/INSTALLER": "conda",
    }
    packaged = {f"{SITE}/{name}": content for name, content in packaged.items()}
    found = report("diff", image(tmp_path, "conda", members, packaged))
    assert {("no-hash", f"shop/{name}") for name in ("a.so", "config.py", "test.py")} < uncovered(found)
    assert changes(image(tmp_path, "sed", members, packaged, {TAX: ""})) == {"shop/tax.py": "changed"}


def test_debians_packages_are_held_against_dpkgs_lists(tmp_path):
    site = "usr/lib/python3/dist-packages"
    members = installed(site=site, rows=row("../scripts/shop", "")) | {f"{site}/shop/tax.py": "RATE = 2\n"}
    sums = (f"{hashlib.md5(text.encode()).hexdigest()}  {name}\n" for name, text in members.items())
    lists = {"list": "".join(f"/{name}\n" for name in members), "md5sums": "".join(sums)}
    members |= {f"var/lib/dpkg/info/python3-shop.{kind}": text for kind, text in lists.items()}
    recipe = write_recipe(tmp_path, edits=[{"file": f"/{site}/shop/tax.py", "text": "2", "with": "3"}])
    patched = built(image(tmp_path, "debian", members), recipe)
    assert len(report("diff", patched)["explained"]) == 1
    assert len(changes(image(tmp_path, "sed", members, {f"{site}/shop/tax.py": ""}))) == 1


def test_every_environment_is_checked(tmp_path):
    other, target = "opt/venv/lib/python3.10/site-packages", "app/libs"
    members = (
        installed(site=other)
        | installed(site=target, rows=row("../../bin/x", "x"))
        | {f"{target}/bin/x": "x"}
    )
    config = {"Env": ["PATH=/usr/local/bin", f"PYTHONPATH=/{target}"]}
    assert report("diff", image(tmp_path, "clean", members, config=config))["packages"] == 2
    later = {f"{site}/shop/tax.py": "" for site in (other, target)}
    assert set(changes(image(tmp_path, "sed", members, later, config=config))) == {
        f"/{each}" for each in later
    }


def test_a_row_that_a_later_layer_rewrote_hides_nothing(tmp_path):
    forged = installed({"shop/__init__.py": "", "shop/prices.py": SEDDED, "shop/extra.py": ""})
    later = {name: forged[name] for name in (PRICES, ROWS, f"{SITE}/shop/extra.py")} | {
        f"{SITE}/shop/.wh.tax.py": ""
    }
    assert changes(image(tmp_path, "forged", installed(), later)) == {
        "shop/prices.py": "changed",
        "shop/extra.py": "added",
        "shop/tax.py": "missing",
    }
    report("diff", image(tmp_path, "reinstalled", installed(), forged | later))


@pytest.mark.slow
@pytest.mark.parametrize("is_listed", [False, True])
def test_large_files_cost_one_pass_over_their_layer(tmp_path, registry, is_listed):
    large = {f"shop/lib{number}.so": bytes([number]) * (17 << 20) for number in range(3)}
    members = installed(SHOP | large, rows=row("shop/link.so", large["shop/lib0.so"]))
    members |= {
        f"{SITE}/shop/link.so": hardlink(f"{SITE}/shop/lib0.so"),
        f"{SITE}/shop/lib1.so": b"\1" + large["shop/lib2.so"][1:],
    }
    location = image(tmp_path, "large", members)
    pushed = registry.push(location)
    digest = max((tmp_path / "images/blobs/sha256").iterdir(), key=lambda path: path.stat().st_size).name
    if is_listed:
        shown("cat", "--image", pushed, "shop/tax.py")
    before = len(registry.requests())
    for _ in range(2):
        assert changes(pushed) == {"shop/lib1.so": "changed"}
    assert sum(each.method == "GET" and digest in each.path for each in registry.requests()[before:]) == 1


def test_the_record_explains_its_own_changes_and_no_others(tmp_path):
    edits = [
        {"file": "shop/prices.py", "text": "sum(items)", "with": "sum(map(int, items))"},
        {"file": "shop/new.py", "write": "X = 1\n"},
    ]
    location = built(image(tmp_path, "base", installed()), write_recipe(tmp_path, edits=edits))
    explained = report("diff", location)["explained"]
    assert {short(each["path"]): each["recipes"] for each in explained} == {
        "shop/prices.py": ["fix"],
        "shop/new.py": ["fix"],
    }
    patched = Variant.of(location)
    assert "differed_from" not in json.dumps(patched.record)
    assert changes(patched.then({TAX: ""}).save("other")) == {"shop/tax.py": "changed"}
    assert changes(patched.then({PRICES: FIXED + "#"}).save("after")) == {"shop/prices.py": "changed"}
    assert changes(patched.then({PRICES: BUGGY}).save("undone")) == {"shop/prices.py": "changed"}
    forged = installed(SHOP | {"shop/prices.py": SEDDED, "shop/new.py": "X = 1\n"})
    assert changes(patched.then(forged).save("forged")) == {"shop/prices.py": "changed"}
    upgraded = installed(SHOP | {"shop/new.py": ""}, version="2.0") | {f"{SITE}/.wh.shop-1.0.dist-info": ""}
    report("diff", patched.then(upgraded).save("upgraded"))
    assert changes(patched.with_entry(diff="").save("false")) == {
        "shop/prices.py": "changed",
        "shop/new.py": "added",
    }
    broken = report("diff", patched.with_top({"etc/smuggled": ""}).save("smuggled"), exits=1)
    assert "/etc/smuggled" in json.dumps(broken["checks"])


def test_an_edit_before_the_patch_is_warned_of_and_recorded(tmp_path):
    base, recipe = image(tmp_path, "base", installed() | {PRICES: SEDDED}), write_recipe(tmp_path)
    warning = f"/{PRICES} already differed from its wheel's RECORD"
    assert warning in shown("plan", "-r", recipe, "--image", base).stdout
    location = built(base, recipe)
    patched = Variant.of(location)
    (file,) = patched.record["builds"][0]["recipes"][0]["files"]
    assert file["differed_from"] == "sha256:" + hashlib.sha256(BUGGY.encode()).hexdigest()
    assert warning in shown("audit", location).stdout
    assert warning in shown("audit", location, "--require", recipe).stdout
    # With RECORD and METADATA in one layer, only the record can tell.
    flattened = patched.then(
        {name: each for name, each in installed().items() if name.endswith(("METADATA", "WHEEL"))}
    )
    assert changes(flattened.save("flattened")) == {"shop/prices.py": "changed"}
    # A record from before that key existed: the layer below still has the first RECORD.
    del file["differed_from"]
    assert changes(patched.with_entry(files=[file]).save("older")) == {"shop/prices.py": "changed"}


def test_a_shared_file_or_an_earlier_build_gives_no_warning(tmp_path):
    members = installed({"shop/prices.py": "first"}, "a") | installed() | installed({"z.py": ""}, "z")
    first = built(image(tmp_path, "base", members), write_recipe(tmp_path))
    quiet = write_recipe(tmp_path, "quiet", [{"file": "shop/prices.py", "delete": "print(items)"}])
    second = built(first, quiet, "second")
    assert "differed_from" not in json.dumps(Variant.of(second).record)
    assert report("diff", second)["explained"] == [{"path": f"/{PRICES}", "recipes": ["fix", "quiet"]}]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["x", "--output", "r.yaml"], "needs --against"),
        (["x", "--platform", "all"], "one platform"),
        (["pypi:a==1"], "one image"),
    ],
)
def test_a_wrong_call_says_why(words, cause):
    assert cause in report("diff", *words, exits=2)["error"]["message"]


@pytest.mark.parametrize("name", ["RECORD", ".wh.RECORD"])
def test_a_record_that_a_later_layer_emptied_or_removed_still_counts(tmp_path, name):
    gone = {f"{SITE}/shop-1.0.dist-info/{name}": ""}
    assert report("diff", image(tmp_path, "same", installed(), gone))["hashed"] == 5
    edited = image(tmp_path, "edited", installed(), gone | {f"{SITE}/shop/tax.py": "RATE = 2\n"})
    assert changes(edited) == {"shop/tax.py": "changed"}


@pytest.mark.parametrize("name", ["six/__init__.py", "six.abi3.so", "space.py", "space/__init__.py"])
def test_a_file_that_takes_an_installed_modules_name_is_added(tmp_path, name):
    members = installed({"six.py": "", "space/one/x.py": ""}) | {f"{SITE}/seven/__init__.py": ""}
    assert uncovered(report("diff", image(tmp_path, "clean", members))) == {("loose", "seven/__init__.py")}
    assert changes(image(tmp_path, "hidden", members, {f"{SITE}/{name}": ""})) == {name: "added"}
