"""The manual's month with a fleet, run as written."""

import re
import sys

import pytest

from tests.fleet.judges import compose_images, containers_in
from tests.rollout.conftest import layer_count
from tests.support.images import SITE
from tests.support.programs import ROOT, run
from tests.test_docs import blocks, run_script

PAGE = ROOT / "docs/guides/fleet.md"


def code_of(image, path):
    return run("bash", "-c", 'crane export "$1" - | tar -xO "$2"', "-", image, f"{SITE}/{path}")


@pytest.mark.slow
def test_the_month_takes_one_command_and_then_a_rebase_and_one_command(registry, tmp_path, monkeypatch):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("REGISTRY", home := registry.repository())
    script = "".join(blocks(PAGE, "sh"))
    assert "sha256" not in script
    output = run_script(script, tmp_path)

    printed = re.sub(r" +", " ", re.sub(r"@sha256:\w+", "@…", output.replace(home, "…")))
    for table in blocks(PAGE, "text"):
        assert re.sub(r" +", " ", table) in printed

    monkeypatch.chdir(tmp_path / "build/fleet")
    assert run("git", "diff", "fixes/empty-batch.yaml") == ""
    images = compose_images("-f", "deploy/compose.yaml")
    (job,) = containers_in(run("cat", "deploy/batch.yaml")).values()
    assert images["chat-a"] == images["chat-b"] == job["image"]
    assert (images["search"], images["cache"]) == (images["rerank"], f"{home}/redis:7")
    chat, embed = images["chat-a"], images["search"]
    assert re.search(r"(?s)def as_numpy.*image\.cpu\(\)\.numpy\(\)", code_of(chat, "vision/images.py"))
    assert re.search(r"(?s)def to_array.*image\.cpu\(\)\.numpy\(\)", code_of(embed, "vision/images.py"))
    assert "max(len(values), 1)" in code_of(embed, "embed/pooling.py")
    assert (layer_count(chat), layer_count(embed)) == (2, 2)
    changed = run("git", "diff", "--numstat", "deploy").split()
    assert changed == [
        "1",
        "1",
        "deploy/.env",
        "1",
        "1",
        "deploy/batch.yaml",
        "1",
        "1",
        "deploy/compose.yaml",
    ]
