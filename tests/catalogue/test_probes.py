"""The shipped probes, unchanged, on the real releases."""

import pytest

from tests.catalogue.cpu_environment import run_probe
from tests.catalogue.releases import CHECKED, RECIPES, install, load, outcomes, replace_once

pytestmark = pytest.mark.heavy


def probe_of(recipe):
    (probe,) = load(recipe).probes
    return probe


def assert_fails(recipe, site, error):
    done = run_probe(RECIPES / probe_of(recipe).script, site)
    assert done.returncode == 1, done.stdout
    assert error in done.stdout, done.stdout


@pytest.mark.parametrize(
    ("recipe", "release"),
    [(recipe, release) for recipe, checked in CHECKED.items() for release in checked.get("probed", [])],
)
def test_probe_fails_before_and_passes_after(recipe, release, tmp_path):
    probe = probe_of(recipe)
    site = install(release, tmp_path)
    assert_fails(recipe, site, probe.base_fails)

    assert outcomes(recipe, tmp_path, write=True) == {recipe: "applied"}

    done = run_probe(RECIPES / probe.script, site)
    assert done.returncode == 0, done.stdout


def test_a_clamp_in_forward_only_hides_the_reported_error(tmp_path):
    recipe = "sglang-qwen2-vl-truncated-image"
    site = install("sglang==0.3.5,vllm==0.6.3.post1,transformers==4.45.0", tmp_path)
    assert_fails(recipe, site, "tensor (816) must match the existing size (962)")

    start = "left_idx = start_idx + (image_offset - prefix_len)"
    clamp = "num_image_tokens = min(num_image_tokens, len(inputs_embeds) - left_idx)"
    replace_once(site / "sglang/srt/models/qwen2_vl.py", start, f"{start}; {clamp}")

    assert_fails(recipe, site, "146 image rows were written into the next request")


def test_the_schema_change_alone_is_no_fix(tmp_path):
    recipe = "vllm-gemma4-mixed-shapes"
    site = install("vllm==0.19.0,transformers==5.5.0", tmp_path)
    outcomes(recipe, tmp_path, write=True)
    model = site / "vllm/model_executor/models/gemma4_mm.py"
    replace_once(model, "range(len(pixel_values))", "range(pixel_values.shape[0])")

    assert_fails(recipe, site, "'list' object has no attribute 'shape'")
    assert outcomes(recipe, tmp_path) == {recipe: "applied"}


def test_the_mixed_shapes_probe_says_that_transformers_4_lacks_the_model(tmp_path):
    site = install("transformers==4.49.0", tmp_path)

    assert_fails("vllm-gemma4-mixed-shapes", site, "it has transformers 4.49.0, and needs 5.5 or later")


def test_removing_the_guard_without_the_floors_is_no_fix(tmp_path):
    recipe = "transformers-qwen2-vl-small-image"
    site = install("transformers==4.49.0", tmp_path)
    processor = site / "transformers/models/qwen2_vl/image_processing_qwen2_vl.py"
    replace_once(processor, "if height < factor or width < factor:", "if False:")

    assert_fails(recipe, site, "20x3900 was resized to (0, ")
    assert outcomes(recipe, tmp_path) == {recipe: "drifted"}


def test_a_value_error_without_the_cause_is_no_fix(tmp_path):
    site = install("vllm==0.7.3,transformers==4.49.0", tmp_path)
    replace_once(site / "vllm/inputs/registry.py", "raise RuntimeError(msg)", "raise ValueError(msg)")

    assert_fails("vllm-processor-error", site, "AssertionError: the client is not told why")
