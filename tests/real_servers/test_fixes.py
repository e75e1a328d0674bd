"""`imagepatch build` on the real vLLM and SGLang: each fix fails on the base, and passes patched."""

import json
import sys
import uuid
from pathlib import Path

import pytest

from tests.kubernetes.site import Site
from tests.real_servers.images import SERVERS, make_image, obstacle
from tests.support.programs import ROOT, report_of, run

pytestmark = pytest.mark.servers
RECIPES = Path(__file__).with_name("recipes")


@pytest.fixture(autouse=True)
def machine(engine):
    if problem := obstacle():
        pytest.skip(problem)


@pytest.fixture
def tag(engine):
    name = f"localhost/test-server-{uuid.uuid4().hex[:12]}:patched"
    yield name
    if engine.images.list(name):
        engine.images.remove(name)


@pytest.fixture
def build(engine, tag):
    def on(server, recipe, *options):
        variables = {"MODEL": f"/models/{SERVERS[server].model}", "GPUS": "1"}
        places = ("--image", make_image(engine, server), "--tag", tag)
        return report_of("build", "--recipe", RECIPES / f"{recipe}.yaml", *places, *options, env=variables)

    return on


def proved(report, kind="smoke"):
    """The names of the checks that passed on the patched image, and failed on the base with their text."""
    passed = {each["name"] for each in report["checks"] if (each["kind"], each["result"]) == (kind, "passed")}
    return {name for name in passed if f"{name} (baseline)" in passed}


def ran(report):
    return [edit["ran"] for recipe in report["recipes"] for edit in recipe["edits"]]


def test_the_demo_proves_mixed_shapes_on_vllm(tag):
    installed = ("--old-file", f"{sys.prefix}/.dev-installed", f"VENV={sys.prefix}")
    options = ("--silent", "--no-print-directory", "-C", ROOT, *installed)

    report = json.loads(run("make", *options, "demo-vllm", f"TAG={tag}", "ARGS=--json"))

    assert proved(report) == {"concurrent requests with different max_soft_tokens are answered"}
    assert proved(report, "probe") == {"images with 280 and 1120 soft tokens share a batch"}
    assert ran(report) == [True, True]
    assert [check["result"] for check in report["checks"] if check["kind"] == "ran"] == ["passed"]


def test_the_bundled_recipe_as_it_is_proves_mixed_shapes_on_kubernetes(engine, cluster, tmp_path):
    site = Site(cluster, tmp_path, make_image(engine, "vllm:0.19.0"))
    weights = {"volumes": [{"name": "huggingface", "emptyDir": {}}]}
    places = ("--image", site.base, "--tag", f"{site.repository}:fixed", "--push")
    flags = ("--recipe", "vllm-gemma4-mixed-shapes", *places, *site.on_cluster({"spec": weights}))

    report = site.run("build", *flags, "--parallel=2", env={"MODEL": "/models/gemma4", "GPUS": "1"})

    assert proved(report) == {"concurrent requests with different max_soft_tokens are answered"}
    assert proved(report, "probe") == {"images with 280 and 1120 soft tokens share a batch"}
    assert ran(report) == [True, True]
    assert site.tags() == ["fixed"]


def test_a_null_temperature_on_sglang(build):
    report = build("sglang:0.5.10", "sglang-null-temperature", "--must-run")

    assert proved(report) == {"a null temperature is answered"}
    assert ran(report) == [True]


@pytest.mark.outside_ci
def test_gemma4_on_sglang(build):
    report = build("sglang:0.5.11", "gemma4-on-cpu", "--verify", "cpu")

    assert proved(report) == {"a JPEG is answered"}
    assert ran(report) == [True]


@pytest.mark.outside_ci
def test_both_halves_of_the_small_image_on_vllm(build):
    report = build("vllm:0.7.3", "qwen2-vl-small-image-on-cpu")

    assert proved(report) == {
        "a 26x28 image is answered",
        "an aspect ratio over 200 gets a 400 that says why",
    }
    assert len(proved(report, "probe")) == 2
    assert ran(report) == [True, True, True]


@pytest.mark.outside_ci
def test_the_truncated_image_on_sglang(build):
    report = build("sglang:0.3.5", "sglang-qwen2-vl-truncated-image-on-cpu")

    assert proved(report) == {"an image of 1,369 tokens in a context of 1,024 is aborted"}
    assert ran(report) == [True]


@pytest.mark.outside_ci
def test_precomputed_features_on_sglang(build):
    report = build("sglang:0.4.9.post2", "sglang-llama4-precomputed-on-cpu", "--verify", "cpu")

    assert proved(report, "probe") == {
        "the engine's answer follows the precomputed features",
        "the bundled probe, without a GPU",
    }
    assert ran(report) == [True]
