"""`audit --require` on images patched by any means, or not at all."""

import json
from dataclasses import replace

import pytest

from tests.audit.variants import (
    BUGGY,
    BYTECODE,
    FIX,
    FIXED,
    PRICES,
    PYTHON,
    QUIET,
    UNCHECKED,
    Variant,
    audit_all,
    details,
    outcomes,
    patch,
    shop,
    write_recipe,
)
from tests.support.images import SITE, digest_of, layer, write_layout
from tests.support.programs import imagepatch, report_of

CODEMOD = """
import pathlib, libcst
pathlib.Path({marker!r}).touch()
class Double(libcst.CSTTransformer):
    def leave_Integer(self, old, new):
        return libcst.Integer("2")
"""
RECIPES = {
    "fix": {},
    "optional": {"optional": True},
    "old": {"requires": {"shop": "<1"}},
    "misspelt": {"requires": {"shopp": ">=1"}},
    "excused": {"requires": {"shop": ">=2"}, "fixed_when": {"package": "shop", "version": "<2"}},
    "current": {"requires": {"shop": ">=1"}},
    "upstream": {"fixed_when": {"package": "shop", "version": ">=1"}},
    "asserting": {"asserts": [{"lacks": "print(items)"}]},
    "quiet": {"edits": [QUIET]},
    "bundle": {"edits": [], "include": ["fix.yaml"]},
    "other-python": {"python": "/opt/venv/bin/python"},
    "absolute": {"edits": [FIX | {"file": f"/{PRICES}"}]},
}


@pytest.fixture(scope="module")
def rows(built):
    paths = [write_recipe(built.folder, name, **keys) for name, keys in RECIPES.items()]
    quiet = Variant.of(patch(built.base, built.folder / "quiet.yaml", "quiet-build"))
    sed = built.plain.then({PRICES: FIXED})
    (file,) = built.patched.record["builds"][0]["recipes"][0]["files"]
    checkout = {
        f"src/{name.removeprefix(SITE + '/')}": text
        for name, text in shop().items()
        if "dist-info" not in name
    }
    bare = replace(built.plain, tars=[layer(PYTHON)], config=built.plain.config | {"history": [{}]})
    variants = {
        "plain": built.plain,
        "built": built.patched,
        "sed": sed,
        "sed-with-bytecode": built.plain.then({BYTECODE: UNCHECKED}).then({PRICES: FIXED}),
        "sed-shadowed": sed.then(checkout).with_settings(Env=["PYTHONPATH=/src"]),
        "quiet": quiet,
        "quiet-undone": quiet.then({PRICES: BUGGY}),
        "rewritten": built.plain.then({PRICES: "def total(items):\n    return 0\n"}),
        "file-gone": built.plain.then({f"{SITE}/shop/.wh.prices.py": ""}),
        "no-shop": bare,
        "no-python": replace(bare, tars=[layer({"etc/nginx.conf": ""})]),
        "checkout": bare.then(checkout).with_settings(Env=["PYTHONPATH=/src"]),
        "off-the-path": bare.then(checkout),
        "lying": built.patched.with_top({PRICES: BUGGY}).with_entry(
            files=[file | {"after": digest_of(BUGGY.encode())}]
        ),
    }
    return audit_all(variants, *(f"--require={path}" for path in paths))


@pytest.mark.parametrize(
    ("image", "recipe", "outcome"),
    [
        ("plain", "fix", "missing"),
        ("plain", "optional", "missing"),
        ("plain", "old", "missing"),
        ("plain", "misspelt", "missing"),
        ("plain", "excused", "retired"),
        ("sed", "old", "inapplicable"),
        ("rewritten", "old", "inapplicable"),
        ("plain", "current", "missing"),
        ("plain", "upstream", "retired"),
        ("plain", "bundle", "missing"),
        ("plain", "other-python", "ambiguous"),
        ("built", "fix", "present"),
        ("built", "quiet", "missing"),
        ("sed", "fix", "present"),
        ("sed", "bundle", "present"),
        ("sed", "absolute", "present"),
        ("sed", "asserting", "missing"),
        ("sed-with-bytecode", "fix", "missing"),
        ("sed-shadowed", "fix", "missing"),
        ("sed-shadowed", "absolute", "missing"),
        ("quiet", "quiet", "claimed"),
        ("quiet-undone", "quiet", "missing"),
        ("rewritten", "fix", "drifted"),
        ("rewritten", "optional", "drifted"),
        ("rewritten", "quiet", "drifted"),
        ("file-gone", "fix", "drifted"),
        ("checkout", "current", "missing"),
        ("off-the-path", "fix", "drifted"),
        ("lying", "fix", "missing"),
    ],
)
def test_outcome(rows, image, recipe, outcome):
    assert outcomes(rows[image])[recipe] == outcome
    failed = {check["recipe"] for check in rows[image]["checks"] if check["result"] == "failed"}
    assert (recipe in failed) is (outcome in ("missing", "drifted", "ambiguous"))


@pytest.mark.parametrize("image", ["no-shop", "no-python"])
def test_an_image_without_the_package_needs_no_fix(rows, image):
    assert outcomes(rows[image]) == dict.fromkeys(RECIPES, "inapplicable")
    assert rows[image]["ok"]


def test_a_codemod_is_never_run_so_only_the_record_can_vouch_for_it(built, tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "double.py").write_text(CODEMOD.format(marker=str(marker)))
    recipe = write_recipe(tmp_path, "double", [{"file": "shop/tax.py", "codemod": "double.py:Double"}])
    doubled = patch(built.base, recipe, "doubled")
    marker.unlink()
    patched, plain = report_of("audit", doubled, built.base, "--require", recipe, exits=1)["images"]
    assert (patched["ok"], outcomes(patched)) == (True, {"double": "claimed"})
    assert "claimed" in details(patched, "not-run")
    assert (plain["ok"], outcomes(plain)) == (False, {"double": "missing"})
    assert not marker.exists()


@pytest.mark.parametrize("words", [[], ["UPPER/Case"], ["oci:x", "--format=table"], ["--from=absent.yaml"]])
def test_a_wrong_call(words):
    assert report_of("audit", *words, exits=2)["error"]["hint"]


@pytest.mark.parametrize("words", [["--format", "json"], ["--format=json"]])
def test_a_call_that_cannot_be_parsed_still_gets_its_json(words):
    report = json.loads(imagepatch("audit", "--bogus", *words, exits=2).stdout)
    assert (report["ok"], report["images"]) == (False, [])
    assert "--bogus" in report["error"]["message"]


@pytest.mark.parametrize(
    ("command", "roots", "exits"),
    [
        ("torchrun /app/serve.py", [SITE], 1),
        ("torchrun /app/serve.py", ["app"], 0),
        ("torchrun /app/serve.py", [SITE, "app"], 0),
        ("if nvidia-smi; then exec python3 /srv/serve.py; else exec python3 /app/serve.py; fi", [SITE], 1),
    ],
)
def test_an_absolute_path_does_not_hide_a_likelier_copy(command, roots, exits, tmp_path):
    copy = {"app/shop/__init__.py": "", "app/shop/prices.py": BUGGY + "# ours\n"}
    files = PYTHON | shop() | copy | {"app/serve.py": "", "srv/serve.py": ""}
    base = write_layout(tmp_path / "base", [files], {"Cmd": ["sh", "-c", command]})
    recipe = write_recipe(tmp_path, "fix", [FIX | {"file": f"/{root}/shop/prices.py"} for root in roots])
    image = patch(base, recipe, "patched")
    (row,) = report_of("audit", image, "--require", recipe, exits=exits)["images"]
    assert ("/app/shop/prices.py is likelier to serve" in details(row)) is bool(exits)
