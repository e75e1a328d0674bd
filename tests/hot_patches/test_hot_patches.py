"""Fixes that teams make with sed, as recipes, on the released wheels."""

import ast
from pathlib import Path

import pytest

from imagepatch.plan.planner import plan_recipes
from imagepatch.python_env.launch import Launch
from imagepatch.recipe.load import load_recipes
from imagepatch.support.memory_files import MemoryFiles
from tests.support.wheels import wheel_file

HERE = Path(__file__).parent
# Each recipe's release, its outcome on its own output, and the same fix as text: a line number and new line.
EXPECTED = {
    "rope-ignore-keys": (
        "transformers==5.2.0",
        "present",
        {
            651: lambda line: line.replace(
                "= ignore_keys_at_rope_validation", "= set(ignore_keys_at_rope_validation)"
            )
        },
    ),
    "gguf-processors": (
        "transformers==5.3.0",
        "present",
        {
            314: lambda line: (
                line + '    "qwen35moe": Qwen2MoeTensorProcessor,\n    "mistral": LlamaTensorProcessor,\n'
            )
        },
    ),
    "tokenizer-property": (
        "transformers==5.3.0",
        "present",
        {
            1384: lambda line: (
                line
                + "\n    @property\n    def all_special_tokens_extended(self):\n"
                + "        return self.all_special_tokens\n"
            )
        },
    ),
    "llama-logits-upcast": ("transformers==4.44.2", "drifted", {1209: lambda line: ""}),
    "scheduler-send-await": (
        "sglang==0.5.7",
        "drifted",  # The file has other plain sends, so only the record can vouch for these two.
        dict.fromkeys((1292, 1306), lambda line: line.replace("await ", "")),
    ),
    "blackwell-backend": (
        "sglang==0.5.6.post2",
        "present",
        {1382: lambda line: line.replace("is_blackwell", "is_sm100_supported")},
    ),
    "batch-output-keyword": (
        "sglang==0.5.12.post1",
        "present",
        {249: lambda line: line + line.replace("cached_tokens", "extra_tokens")},
    ),
    "xgrammar-no-compile": ("xgrammar==0.1.21", "drifted", dict.fromkeys((6, 24), lambda line: "")),
    "optional-kaldi": (
        "qwen-tts==0.1.1",
        "present",
        {24: lambda line: f"try:\n    {line}except ImportError:\n    kaldi = None\n"},
    ),
    "gke-timeout-and-flag": (
        "pathwaysutils==0.1.4",
        "present",
        {28: lambda line: line + '      "--dns-endpoint",\n', 128: lambda line: line.replace("30", "120")},
    ),
}


def planned(name, release, content=None):
    """The recipe's report, and its one file before and after."""
    (recipe,) = load_recipes([str(HERE / f"{name}.yaml")])
    (file,) = set(recipe.edited_files)
    path, before = f"/venv/site-packages/{file}", content or wheel_file(release, file)
    plan = plan_recipes([recipe], MemoryFiles({path: before}), Launch())
    return plan.recipes[0].report, before, plan.changes[path].content if path in plan.changes else before


@pytest.mark.parametrize("name", EXPECTED)
def test_recipe_makes_the_fix_once(name):
    release, again, changes = EXPECTED[name]
    report, before, after = planned(name, release)
    lines = enumerate(before.decode().splitlines(keepends=True), start=1)
    wanted = "".join(changes.get(number, str)(line) for number, line in lines)

    assert report.outcome == "applied", report.detail
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse(wanted))
    assert after.decode() == wanted
    report, _, twice = planned(name, release, after)
    assert (report.outcome, twice) == (again, after)


def test_a_fix_made_upstream_two_lines_earlier_retires_the_recipe():
    report, before, after = planned("rope-ignore-keys", "transformers==5.3.0")
    assert (report.outcome, after) == ("retired", before)


def test_removing_an_import_that_is_still_called_is_rejected():
    report, before, after = planned("cached-download-import", "diffusers==0.27.2")
    assert (report.outcome, after) == ("rejected", before)
    assert report.detail == "`cached_download` would be undefined"
    assert [excerpt.line for excerpt in report.edits[0].excerpts] == [287]
