"""What each bundled recipe does to the real releases."""

import re

import pytest

from tests.catalogue.releases import CHECKED, case, install, outcomes, replace_once
from tests.support.programs import report_of

pytestmark = pytest.mark.slow

HALVES = ("transformers-qwen2-vl-small-image", "vllm-processor-error")


@pytest.mark.parametrize(
    ("recipe", "release", "outcome"),
    [
        case(recipe, release, outcome)
        for recipe, checked in CHECKED.items()
        for outcome, releases in checked.get("outcomes", {}).items()
        for release in releases
    ],
)
def test_outcome_on_a_release(recipe, release, outcome, tmp_path):
    install(release, tmp_path)

    assert outcomes(recipe, tmp_path, write=outcome == "applied") == {recipe: outcome}

    if outcome == "applied":
        assert outcomes(recipe, tmp_path)[recipe] in ("present", "retired")


@pytest.mark.parametrize(
    ("release", "transformers", "vllm", "whole"),
    [
        case("vllm==0.7.3,transformers==4.49.0", "applied", "applied", "applied"),
        case("vllm==0.7.3,transformers==4.53.0", "retired", "applied", "applied"),
        case("vllm==0.9.0,transformers==4.52.4", "applied", "retired", "applied"),
        case("vllm==0.9.0,transformers==4.53.0", "retired", "retired", "retired"),
    ],
)
def test_each_half_retires_by_itself(release, transformers, vllm, whole, tmp_path):
    install(release, tmp_path)

    found = outcomes("qwen2-vl-small-image", tmp_path)

    assert found == {HALVES[0]: transformers, HALVES[1]: vllm, "qwen2-vl-small-image": whole}


@pytest.mark.parametrize(
    ("recipe", "release", "version"),
    [
        case("gemma4", "transformers==5.4.0", "5.4.0.dev0"),
        case("vllm-gemma4-mixed-shapes", "vllm==0.19.0", "0.19.1.dev6+g6d4a8e6d2"),
        case("vllm-gemma4-mixed-shapes", "vllm==0.19.0", "0.19.0rc1+cu130"),
        case("vllm-gemma4-mixed-shapes", "vllm==0.19.0", "0.18.2rc1.dev73+gdb7a17ecc"),
        case("sglang-qwen2-vl-truncated-image", "sglang==0.3.5", "0.3.5.post1.dev3+g0a1b2c3"),
        case("sglang-llama4-precomputed", "sglang==0.4.9.post2", "0.4.9.post2+cu126"),
        case(HALVES[0], "transformers==4.52.4", "4.53.0.dev0"),
        case(HALVES[1], "vllm==0.8.5.post1", "0.9.0.dev12+g0a1b2c3.cu128"),
    ],
)
def test_development_and_local_versions_are_patched(recipe, release, version, tmp_path):
    (info,) = install(release, tmp_path).glob("*.dist-info")
    name, released = release.split("==")
    replace_once(info / "METADATA", f"\nVersion: {released}\n", f"\nVersion: {version}\n")
    info.rename(info.with_name(f"{name}-{version}.dist-info"))

    assert outcomes(recipe, tmp_path) == {recipe: "applied"}


def test_gemma4_changes_one_line_of_the_reported_release():
    report = report_of("plan", "--recipe", "gemma4", "--image", "pypi:transformers==5.5.0")

    (recipe,) = report["images"][0]["recipes"]
    assert [edit["lines"] for edit in recipe["edits"]] == [[458]]
    changed = re.findall(r"^([-+]) +(.*)", recipe["diff"], re.MULTILINE)
    assert changed == [("-", "image = image.numpy()"), ("+", "image = image.cpu().numpy()")]
