"""Every format is valid, and text from a record, a recipe or a fleet file stays text in it."""

import json
import re

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from markdown_it import MarkdownIt

from tests.audit.variants import BUGGY, FIX, PRICES, Variant, patch, write_recipe
from tests.support.programs import imagepatch

HOSTILE = (
    "\x1b]0;title\x07\x1b[2J\x9b31m\u202e [red]x[/red] <img src=x onerror=y> ![a](http://b.example) "
    "**b** _i_ `c` ~~s~~ a|b\\|c &amp;\n# heading\n::error::no\r```"
)


@pytest.fixture(scope="module")
def printed(built):
    edit = FIX | {"with": 'sum(items, len("""\n```\n<b>\x1b[2J</b>"""))'}
    links = [f"https://example.com/{HOSTILE}", "javascript:alert(1)", "https://example.com/pull/1"]
    recipe = write_recipe(built.folder, "marked", [edit], summary=HOSTILE, links=links)
    marked = patch(built.base, recipe, "marked")
    images = {
        "marked": marked,
        "undone": Variant.of(marked).then({PRICES: BUGGY}).save("undone"),
        "named": built.patched.with_entry(name=HOSTILE, packages={"shop": HOSTILE, HOSTILE: "1"}).save(
            "named"
        ),
        "malformed": built.patched.with_record({"format": 1, "builds": HOSTILE}).save("malformed"),
        HOSTILE.replace("$", ""): f"oci:{built.folder}/absent",
    }
    compose = built.folder / "compose.yaml"
    compose.write_text(json.dumps({"services": {name: {"image": image} for name, image in images.items()}}))
    words = ["audit", "--from", compose, "--require", recipe, "--diff", "--format"]
    return {name: imagepatch(*words, name, exits=1) for name in ("table", "json", "markdown", "cyclonedx")}


@pytest.mark.parametrize("name", ["table", "json", "markdown", "cyclonedx"])
def test_no_terminal_or_runner_gets_an_order(printed, name):
    text = printed[name].stdout + printed[name].stderr
    assert "onerror" in printed[name].stdout
    assert "is malformed" in printed[name].stdout
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert not re.search(r"(?m)^\s*::", text)


def test_json_keeps_the_text(printed):
    assert json.loads(printed["json"].stdout)["images"][0]["recipes"][0]["summary"] == HOSTILE


def test_markdown_has_only_its_own_markup(printed):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(printed["markdown"].stdout)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert {inline[at + 1].content for at, child in enumerate(inline) if child.type == "strong_open"} == {
        "failed"
    }
    assert "html_block" not in {token.type for token in tokens}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2", *["h3"] * 5]
    assert any(
        "<img src=x onerror=y> ![a](http://b.example) **b** _i_ `c` ~~s~~ a|b\\|c &amp;" in c.content
        for c in inline
    )
    assert "</b>" in next(token.content for token in tokens if token.type == "fence")


def test_cyclonedx_is_valid_and_gives_a_pedigree_only_to_fixes_that_hold(printed):
    text = printed["cyclonedx"].stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    document = json.loads(text)
    library = document["components"][1]
    assert library["purl"] == library["pedigree"]["ancestors"][0]["purl"] == "pkg:pypi/shop@1.0"
    (applied,) = library["pedigree"]["patches"]
    assert "-    return sum(items)" in applied["diff"]["text"]["content"]
    assert [link[:24] for link in applied["resolves"][0]["references"]] == [
        "https://example.com/%1B%",
        "https://example.com/pull",
    ]
    assert [len(each["dependsOn"]) for each in document["dependencies"]] == [1, 0, 1, 0, 0]
