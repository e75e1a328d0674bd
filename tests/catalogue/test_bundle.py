"""The bundled recipes as a set, and the page about them."""

import sys

from tests.catalogue.releases import CHECKED, RECIPES
from tests.support.programs import ROOT, report_of, run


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
