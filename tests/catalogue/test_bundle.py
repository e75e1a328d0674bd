"""The bundled recipes as a set, and the page about them."""

import sys

import pytest

from tests.catalogue.releases import CHECKED, RECIPES, load
from tests.support.programs import ROOT, report_of, run

# Images that were built from these recipes carry the hashes, and an audit compares them.
RELEASED_HASHES = {
    "gemma4": "7bea15b1ebdb0abdb0027e341634e69b09d68c5edca15f3e7ffabe608070761a",
    "qwen2-vl-small-image": "1cc6e91991f21895988543914b02671a3c92f791a6f1afebf80463e726bc95d5",
    "sglang-llama4-precomputed": "0ed14ee0631ad1d2ecc2d57376cdff60b65def399d57deffb30c19003083c561",
    "sglang-qwen2-vl-truncated-image": "109bacd25a7259c206f2a8427b28c2718c5493384f187558f7131d7bf9662e40",
    "transformers-qwen2-vl-small-image": "002a3e12ad88f0f763ac0d2e99f9ef66002a48a0fd75472da13e869197a28ea7",
    "vllm-gemma4-mixed-shapes": "dcee3a75b11c04def7f63575d6f13e94bd1a99ef9644754bdfa49fc924af7654",
    "vllm-processor-error": "30b8af07823de53f7233442dbde55424930428de00c42b127095a828eb80123e",
}


@pytest.mark.parametrize("name", RELEASED_HASHES)
def test_a_released_recipe_keeps_its_hash(name):
    assert load(name).hash == f"sha256:{RELEASED_HASHES[name]}"


def test_every_listed_recipe_is_checked_on_releases():
    listed = report_of("recipes")["recipes"]

    assert sorted(recipe["name"] for recipe in listed) == sorted(CHECKED)
    assert [recipe["name"] for recipe in listed if recipe["image"]] == ["gemma4"]


def test_examples_hold():
    checks = report_of("test", RECIPES)["checks"]

    with_examples = {
        c["recipe"] for c in checks if c["name"].startswith("example") and c["result"] == "passed"
    }
    assert with_examples == set(CHECKED)


def test_the_page_is_current():
    generated = run(sys.executable, ROOT / "scripts/recipes_page.py")

    assert (ROOT / "docs/reference/recipes.md").read_text() == generated, (
        "python scripts/recipes_page.py > docs/reference/recipes.md"
    )
