"""`fixes` in recipes, and when `audit --format openvex` says `fixed`."""

import json

import pytest

from tests.audit.variants import BUGGY, FIX, FIXED, PRICES, PYTHON, QUIET, Variant, write_recipe
from tests.diff.rig import SHOP, built, image, installed, report, shown
from tests.support.images import SITE, layer, write_index

CVE, GHSA = "CVE-2099-0001", "GHSA-2222-3333-4444"
FIXED_SHOP = SHOP | {"shop/prices.py": FIXED}
RATE = {"file": "shop/tax.py", "replace": "RATE = 1", "with": "RATE = 2"}


def statements(*words, exits=0):
    return json.loads(shown("audit", *words, "--format", "openvex", exits=exits).stdout)["statements"]


def status(*words, exits=0):
    (statement,) = statements(*words, exits=exits)
    return f"{statement['status']}: {statement['status_notes']}"


@pytest.fixture
def recipe(tmp_path):
    return write_recipe(tmp_path, fixes=[CVE])


def test_fixes_are_recorded_and_leave_the_hash_alone(tmp_path):
    base = image(tmp_path, "base", installed(name="My.Shop", version="1.0+cu128"))
    plain = Variant.of(built(base, write_recipe(tmp_path), "plain"))
    location = built(base, write_recipe(tmp_path, fixes=[CVE, GHSA, CVE]))
    record = Variant.of(location).record
    assert record["builds"][0]["recipes"][0].pop("fixes") == [CVE, GHSA]
    assert record == plain.record
    first, second = statements(location)
    assert [(each["vulnerability"]["name"], each["status"]) for each in (first, second)] == [
        (CVE, "fixed"),
        (GHSA, "fixed"),
    ]
    (product,) = first["products"]
    digest = report("audit", location)["images"][0]["image"]["digest"]
    assert product["@id"] == f"pkg:oci/images@{digest.replace(':', '%3A')}"
    assert [each["@id"] for each in product["subcomponents"]] == [
        "pkg:pypi/my-shop@1.0%2Bcu128",
        "pkg:pypi/my.shop@1.0%2Bcu128",
    ]
    refused = shown("audit", base, "--format", "openvex", exits=2)
    assert refused.stdout == ""
    assert "no recipe that applies here has `fixes`" in refused.stderr
    assert CVE in shown("audit", location).stdout


@pytest.mark.parametrize(
    "name", ["cve-2099-0001", "CVE-2099", "CVE-2099-0001, CVE-2099-0002", "GHSA-ABCD-3333-4444"]
)
def test_an_id_that_no_scanner_would_match_is_refused(tmp_path, name):
    assert "as scanners spell it" in shown("test", write_recipe(tmp_path, fixes=[name]), exits=2).stderr


def test_a_fix_that_does_not_hold_is_never_fixed(tmp_path, recipe):
    base = image(tmp_path, "base", installed())
    patched = Variant.of(built(base, recipe))
    assert status(image(tmp_path, "sed", installed(FIXED_SHOP)), "--require", recipe).startswith("fixed")
    assert status(base, "--require", recipe, exits=1).startswith("affected")
    assert status(patched.then({PRICES: BUGGY}).save("undone"), exits=1).startswith("affected")
    assert status(patched.with_top({"smuggled": ""}).save("smuggled"), exits=1).startswith("under")
    drifted = write_recipe(
        tmp_path, "drifted", [FIX | {"replace": "absent()", "with": "other()"}], fixes=[CVE], optional=True
    )
    both = write_recipe(tmp_path, "both", [], include=[recipe.name, drifted.name])
    assert status(built(base, both, "half")).startswith("under_investigation: drifted: skipped")
    quiet = write_recipe(tmp_path, "quiet", [QUIET], fixes=[CVE])
    assert status(deleted := built(base, quiet, "deleted")).startswith("fixed")
    assert "claimed" in status(deleted, "--require", quiet)


def test_a_record_in_a_flattened_image_needs_the_files_to_agree(tmp_path, recipe):
    patched = Variant.of(built(image(tmp_path, "base", installed()), recipe))
    (file,) = patched.record["builds"][0]["recipes"][0]["files"]

    def flattened(variant, tag, prices):
        config = variant.config | {"history": variant.config["history"][-1:]}
        members = PYTHON | installed() | variant.top | {PRICES: prices}
        return Variant(variant.layout, config, [layer(members)]).save(tag)

    assert status(flattened(patched, "true", FIXED)).startswith("fixed")
    forged = patched.with_entry(files=[file | {"before": file["after"], "after": file["before"]}])
    assert "only the record shows the fix" in status(flattened(forged, "false", BUGGY))


def test_every_included_recipe_must_hold(tmp_path):
    parts = [
        write_recipe(tmp_path).name,
        write_recipe(tmp_path, "rate", [RATE | {"file": "shop/t*.py"}]).name,
    ]
    whole = write_recipe(tmp_path, "whole", [], include=parts, fixes=[CVE])
    location = built(image(tmp_path, "base", installed()), whole)
    for options in ([], ["--require", whole]):
        assert status(location, *options) == "fixed: Fixed by fix, rate, whole."
    undone = Variant.of(location).then({f"{SITE}/shop/tax.py": "RATE = 1\n"}).save("undone")
    assert status(undone, exits=1).startswith("affected: rate")


@pytest.mark.parametrize("site", ["opt/other/lib/python3.10/site-packages", f"{SITE}/tool/_vendor"])
def test_another_copy_would_be_silenced_too(tmp_path, recipe, site):
    copies = {
        "unpatched": installed(site=site),
        "patched": installed(FIXED_SHOP, site=site),
        "older": installed(site=site, version="0.9"),
    }
    found = {
        tag: status(built(image(tmp_path, tag, installed(), copy), recipe, f"{tag}-built"))
        for tag, copy in copies.items()
    }
    assert found.pop("unpatched").endswith(f"the unpatched shop 1.0 in /{site}")
    assert set(found.values()) == {"fixed: Fixed by fix."}


def test_a_file_of_no_package_is_not_stated(tmp_path, recipe):
    loose = {f"{SITE}/{name}": text for name, text in SHOP.items()}
    assert "no package" in status(built(image(tmp_path, "base", loose), recipe))


def test_a_removed_file_counts_for_its_package(tmp_path):
    recipe = write_recipe(tmp_path, edits=[{"file": "shop/tax.py", "remove": True}], fixes=[CVE])
    (statement,) = statements(built(image(tmp_path, "base", installed()), recipe))
    assert statement["products"][0]["subcomponents"] == [{"@id": "pkg:pypi/shop@1.0"}]


def test_one_service_whose_mount_hides_the_fix_counts_for_the_image(tmp_path, recipe):
    location = built(image(tmp_path, "base", installed()), recipe)
    services = {"a": {"image": location}, "b": {"image": location, "volumes": [f"./shop:/{SITE}/shop"]}}
    (compose := tmp_path / "compose.yaml").write_text(json.dumps({"services": services}))
    assert "the mount" in status("--from", compose, exits=1)
    assert status("--from", compose, "--skip", "b").startswith("fixed")


def test_an_index_is_fixed_only_where_its_platforms_are(tmp_path, recipe):
    def products(tag, arm, *options, exits=0):
        layers = {"linux/amd64": [PYTHON, installed(FIXED_SHOP)], "linux/arm64": [PYTHON, installed(arm)]}
        location = write_index(tmp_path / "images", layers, tag)
        index = json.loads((tmp_path / "images/index.json").read_text())["manifests"][-1]["digest"][7:]
        found = statements(location, "--require", recipe, *options, exits=exits)
        names = (one["@id"] for each in found if each["status"] == "fixed" for one in each["products"])
        return {name.partition(index)[2] for name in names if index in name}

    assert products("unread", FIXED_SHOP) == {"?arch=amd64"}
    assert products("half", SHOP, "--platform", "all", exits=1) == {"?arch=amd64"}
    assert products("whole", FIXED_SHOP, "--platform", "all") == {""}
