"""An image's record, held against its files, layers and labels."""

from dataclasses import replace

import pytest

from tests.audit.variants import (
    BUGGY,
    BYTECODE,
    FIX,
    FIXED,
    PRICES,
    QUIET,
    RECORD,
    ROWS,
    UNCHECKED,
    Variant,
    audit_all,
    details,
    outcomes,
    patch,
    write_base,
    write_recipe,
)
from tests.support.bases import build
from tests.support.images import SITE, Member, digest_of, folder, layer, symlink
from tests.support.programs import imagepatch, report_of

SHADOW = {"opt/over/shop/__init__.py": "", "opt/over/shop/prices.py": BUGGY}
EVIL = FIXED + "import evil\n"


def entry(image):
    return image.record["builds"][-1]["recipes"][-1]


def with_file(image, **keys):
    return image.with_entry(files=[entry(image)["files"][0] | keys])


def with_other_rows(image):
    return image.with_top({ROWS: image.top[ROWS].content.replace(b"sha256=abc", b"sha256=xyz")})


BROKEN = {
    "undone": (lambda i: i.then({PRICES: BUGGY}), "back as it was"),
    "edited": (lambda i: i.then({PRICES: EVIL}), "other content"),
    "deleted": (lambda i: i.then({f"{SITE}/shop/.wh.prices.py": ""}), "is gone"),
    "shadowed": (
        lambda i: i.then(SHADOW).with_settings(Env=["PYTHONPATH=/opt/over"]),
        "/opt/over/shop/prices.py shadows",
    ),
    "package-first": (lambda i: i.then({f"{SITE}/shop/prices/__init__.py": BUGGY}), "in place of"),
    "stale-bytecode": (lambda i: i.then({BYTECODE: UNCHECKED}), "stale bytecode"),
    "record-removed": (
        lambda i: i.then({".wh..imagepatch": ""}),
        "patched with fix, and the record of that was removed",
    ),
    "record-and-labels-removed": (
        lambda i: i.then({".wh..imagepatch": ""}).with_settings(Labels={}),
        "was removed",
    ),
    "record-rewritten": (lambda i: i.then({RECORD: i.with_entry(summary="x").top[RECORD]}), "it rewrites"),
    "wrong-record-label": (lambda i: i.with_labels(record="sha256:0"), "label imagepatch.record"),
    "wrong-recipes-label": (lambda i: i.with_labels(recipes="fix,more"), "label imagepatch.recipes"),
    "extra-file": (
        lambda i: i.with_top({f"{SITE}/evil.pth": "import evil"}),
        "evil.pth, which is not declared",
    ),
    "extra-change": (
        lambda i: i.with_top({f"{SITE}/shop/tax.py": "RATE = 0\n"}),
        f"changes /{SITE}/shop/tax.py",
    ),
    "extra-link": (lambda i: i.with_top({"link": symlink("etc")}), "adds /link"),
    "extra-bytecode": (lambda i: i.with_top({BYTECODE: bytes(40)}), f"changes /{BYTECODE}"),
    "extra-whiteout": (lambda i: i.with_top({f"{SITE}/shop/.wh.tax.py": ""}), f"deletes /{SITE}/shop/tax.py"),
    "extra-opaque": (lambda i: i.with_top({f"{SITE}/shop-1.0.dist-info/.wh..wh..opq": ""}), "it empties"),
    "extra-row": (with_other_rows, f"changes /{ROWS}"),
    "setuid": (
        lambda i: i.with_top({PRICES: Member(FIXED.encode(), mode=0o4755)}),
        "owner, mode or attribute",
    ),
    "open-folder": (lambda i: i.with_top({SITE: folder(0o777)}), "owner, mode or attribute"),
    "other-bytes": (lambda i: i.with_top({PRICES: EVIL}), "does not have the content that the record gives"),
    "diff-leaves-out": (
        lambda i: with_file(i.with_top({PRICES: EVIL}), after=digest_of(EVIL.encode())),
        "is not the change made",
    ),
    "no-diff": (lambda i: i.with_entry(diff=""), "is not of the files"),
    "said-to-be-unchanged": (
        lambda i: with_file(i, before=digest_of(FIXED.encode())).with_entry(diff=""),
        "in the base is not what",
    ),
    "not-json": (lambda i: i.with_record(b"{"), "is malformed"),
    "wrong-shape": (lambda i: i.with_record({"format": 1, "builds": [{"recipes": 3}]}), "is malformed"),
    "no-builds": (lambda i: i.with_record({"format": 1, "builds": []}), "is malformed"),
    "deep": (lambda i: i.with_record(b'{"format": 1, "x": ' + b"[" * 100_000), "is malformed"),
    "newer": (lambda i: i.with_record({"format": 2}), "Upgrade imagepatch"),
    "oversized": (lambda i: i.with_record(b" " * (17 << 20)), "at most 16 MiB"),
    "too-many-files": (lambda i: i.with_entry(files=entry(i)["files"] * 5001), "5,000 files"),
    "no-files": (lambda i: i.with_entry(files=[]), "has edits and no files"),
    "strange-path": (lambda i: with_file(i, path="../x"), "no plain absolute path"),
    "strange-python": (lambda i: i.with_entry(python="/no/python"), "no such interpreter"),
}


@pytest.fixture(scope="module")
def rows(built):
    image = built.patched
    second = Variant.of(patch(built.location, write_recipe(built.folder, "quiet", [QUIET]), "second"))
    flat = layer(Variant.of(built.base).top | image.top | {BYTECODE.replace("prices", ".wh.prices"): ""})
    others = {
        "plain": built.plain,
        "intact": image,
        "later-layer": image.then({"etc/motd": "hello"}),
        "compiled-later": image.then({BYTECODE: bytes(32)}),
        "flattened": replace(image, tars=[flat], config=image.config | {"history": []}),
        "twice": second,
        "extra-in-first": replace(second, tars=[*image.with_top({"evil": ""}).tars, second.tars[-1]]),
    }
    return audit_all({name: change(image) for name, (change, _) in BROKEN.items()} | others)


@pytest.mark.parametrize("name", BROKEN)
def test_it_is_noticed(rows, name):
    row = rows[name]
    assert (row["ok"], row["record"], row["unreadable"]) == (False, "failed", False)
    assert BROKEN[name][1] in details(row)
    assert BROKEN[name][1] in row["error"]["message"]


def test_a_fix_that_no_longer_serves_is_missing(rows):
    for name in ("undone", "deleted", "shadowed", "package-first", "stale-bytecode"):
        assert outcomes(rows[name]) == {"fix": "missing"}


def test_an_intact_image_gives_its_base_and_reasons_and_no_test_result(rows, built):
    row = rows["intact"]
    (recipe,) = row["recipes"]
    assert (row["ok"], row["record"], recipe["outcome"]) == (True, "passed", "applied")
    assert row["base"]["digest"] == built.patched.record["builds"][0]["base"]["digest"]
    assert (recipe["summary"], recipe["links"]) == ("Prices arrive as text.", ["https://example.com/pull/1"])
    assert recipe["packages"] == {"shop": "1.0"}
    assert [check["result"] for check in row["checks"] if check["kind"] != "static"] == ["not-run"]
    assert rows["later-layer"]["ok"]


def test_an_unpatched_image_is_ok_and_has_no_recipes(rows):
    assert [rows["plain"][key] for key in ("ok", "record", "recipes", "checks")] == [True, None, [], []]


def test_what_cannot_be_checked_is_not_shown_as_passed(rows):
    assert "compiled from the fixed source" in details(rows["compiled-later"], "not-run")
    assert "flattened" in details(rows["flattened"], "not-run")


def test_each_of_two_builds_is_checked(rows):
    assert rows["twice"]["ok"]
    assert outcomes(rows["twice"]) == {"fix": "applied", "quiet": "applied"}
    assert len(rows["twice"]["bases"]) == 2
    assert "layer 3 holds only what the record declares: it adds /evil" in details(rows["extra-in-first"])


def test_the_diff_is_shown_on_request(built):
    short, long = (imagepatch("audit", built.location, *flags).stdout for flags in ((), ["--diff"]))
    assert all(text in short for text in ("Prices arrive", "example.com/pull/1", "shop 1.0", "not-run"))
    assert ["+    return sum(map" in text for text in (short, long)] == [False, True]


def test_every_kind_of_change_that_a_build_makes_is_declared(tmp_path):
    base = write_base(
        tmp_path, b"# coding: latin-1\r\n" + BUGGY.replace("\n", " # caf\xe9\r\n").encode("latin-1")
    )
    (tmp_path / "move.diff").write_text(
        "diff --git a/shop/tax.py b/shop/vat.py\nold mode 100644\nnew mode 100755\n"
        "rename from shop/tax.py\nrename to shop/vat.py\n"
    )
    new = [{"file": name, "write": "A = 1"} for name in ("shop/more/__init__.py", "/opt/new/a b.txt")]
    first = write_recipe(tmp_path, "first", [FIX, {"patch": "move.diff"}, *new])
    second = write_recipe(
        tmp_path, "second", [{"file": new[0]["file"], "replace": "1", "with": "2"}], include=[first.name]
    )
    (row,) = report_of("audit", patch(base, second, "all"))["images"]
    assert outcomes(row) == {"first": "applied", "second": "applied"}


def test_a_record_that_apply_left_in_a_prefix_is_checked(built):
    record = built.patched.record
    record["builds"][0]["base"] = None
    applied = built.plain.then(
        {PRICES: FIXED, f"usr/local/{RECORD}": built.patched.with_record(record).top[RECORD]}
    )
    rows = audit_all({"applied": applied, "reinstalled": applied.then({PRICES: BUGGY})})
    assert [outcomes(row)["fix"] for row in rows.values()] == ["applied", "missing"]


def test_an_outcome_with_no_files_behind_it_is_only_claimed_once_in_doubt(built, tmp_path):
    fixed_when = {"package": "shop", "version": ">=1"}
    upstream = write_recipe(tmp_path, "upstream", fixed_when=fixed_when, requires={"shop": "<2"})
    location = f"oci:{built.plain.layout}:upstream"
    build(upstream, built.base, "-r", built.recipe, "--output", location)
    image = Variant.of(location)
    tax = write_recipe(tmp_path, "tax", [{"file": "shop/tax.py", "replace": "1", "with": "2"}])
    build(upstream, built.base, "-r", tax, "--output", location)
    other = Variant.of(location)
    variants = {
        "retired": image,
        "downgraded": other.then(
            {f"{SITE}/.wh.shop-1.0.dist-info": "", f"{SITE}/shop-0.9.dist-info/METADATA": ""}
        ),
        "replaced": other.then({PRICES: EVIL}),
        "invented": built.patched.with_top({PRICES: None}).with_entry(name="upstream", edits=[], files=[]),
    }
    found = {name: outcomes(row)["upstream"] for name, row in audit_all(variants).items()}
    assert found == dict.fromkeys(variants, "claimed") | {"retired": "retired"}


def test_a_later_build_that_reverts_a_fix_among_other_changes(built, tmp_path):
    def then(base, name, old, new, *more):
        edit = {"file": FIX["file"], "replace": f"return {old}", "with": f"return {new}"}
        return patch(base, write_recipe(tmp_path, name, [edit, *more]), f"then-{name}")

    reverted = then(built.location, "revert", FIX["with"], FIX["replace"], QUIET)
    refined = then(built.location, "refine", FIX["with"], "sum(map(float, items))", QUIET)
    restored = then(reverted, "restore", FIX["replace"], FIX["with"])
    rows = report_of("audit", reverted, refined, restored, exits=1)["images"]
    assert [outcomes(row)["fix"] for row in rows] == ["missing", "applied", "applied"]
    assert "the later recipe revert put" in details(rows[0])
