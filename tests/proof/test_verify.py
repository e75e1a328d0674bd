"""`imagepatch verify` on images in a real registry."""

import pytest

from tests.proof.shop import BUGGY, FIXED, PROBE, TOTAL, package, results, smoke, write_recipe
from tests.support.forwarding import Forwarder
from tests.support.images import digest_of, write_index, write_layout
from tests.support.programs import report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer


def pushed(registry, base, recipe):
    """An image patched where nothing can run, as on a CI runner without an engine."""
    repository = registry.repository()
    flags = ["-t", f"{repository}:candidate", "--push", "--verify", "static"]
    report = report_of("build", "-r", recipe, "--image", base, *flags)
    return f"{repository}@{report['image']['digest']}"


def digest_at(reference):
    return digest_of(
        run("skopeo", "inspect", "--raw", "--tls-verify=false", f"docker://{reference}").encode()
    )


def test_a_remote_engine_proves_it_on_the_recorded_base_and_the_same_digest_is_promoted(
    shop, registry, tmp_path
):
    recipe = write_recipe(tmp_path, smoke=smoke(TOTAL))
    candidate, production = pushed(registry, shop.pinned, recipe), registry.repository("production")
    with Forwarder(shop.engine.api._custom_adapter.socket_path) as remote:
        env = {"DOCKER_HOST": f"tcp://127.0.0.1:{remote.port}"}
        report = shop.run("verify", candidate, "-r", recipe, "-t", f"{production}:live", "--push", env=env)
    assert b"/exec" in remote.sent
    assert set(results(report).values()) == {"passed"}
    assert "total (baseline)" in results(report)
    assert report["base"]["digest"] == shop.pinned.partition("@")[2]
    assert digest_at(f"{production}:live") == report["image"]["digest"] == candidate.partition("@")[2]


def test_a_failed_proof_promotes_nothing(shop, registry, tmp_path):
    recipe = write_recipe(tmp_path, fix="len(items)", probes=[PROBE])
    candidate, production = pushed(registry, shop.pinned, recipe), registry.repository("production")
    report = shop.run("verify", candidate, "-r", recipe, "-t", f"{production}:live", "--push", exits=1)
    assert results(report)["adds"] == "failed"
    assert registry.tags(production) == []


def test_an_image_that_still_needs_the_edit_fails(tmp_path):
    base = write_layout(tmp_path / "base", [package(SITE_PACKAGES)])
    report = report_of(
        "verify", base, "-r", write_recipe(tmp_path, optional=True), "--verify", "static", exits=1
    )
    assert report["recipes"][0]["outcome"] == "missing"
    assert [check["result"] for check in report["checks"]] == ["failed"]
    assert "still needs the edits of fix" in report["error"]["message"]


def test_a_base_that_came_from_files_must_be_named_or_left_out(shop, tmp_path):
    recipe = write_recipe(tmp_path, probes=[PROBE])
    # The label gives it a config that the engine does not hold.
    layers = [python_layer(), package(SITE_PACKAGES)]
    base = write_layout(tmp_path / "base", layers, {"Labels": {shop.label: "from files"}})
    patched = f"oci:{tmp_path}/patched:fixed"
    report_of("build", "-r", recipe, "--image", base, "--output", patched, "--verify", "static")

    hint = shop.run("verify", patched, "-r", recipe, exits=3)["error"]["hint"]
    assert "--no-baseline" in hint
    assert "--base" in hint
    assert results(shop.run("verify", patched, "-r", recipe, "--no-baseline"))["adds (baseline)"] == "not-run"
    assert results(shop.run("verify", patched, "-r", recipe, "--base", base))["adds (baseline)"] == "passed"


def test_each_recipe_is_tried_on_the_base_that_it_was_applied_to(shop, registry, tmp_path):
    first = write_recipe(tmp_path, probes=[PROBE])
    # On the first base this probe would fail for another reason.
    code = PROBE["code"] + "\nassert prices.OPEN"
    edits = [{"file": "shop/prices.py", "insert": "OPEN = True", "at": "end"}]
    second = write_recipe(
        tmp_path,
        name="open",
        edits=edits,
        probes=[{"name": "opens", "code": code, "base_fails": "has no attribute"}],
    )
    candidate = pushed(registry, pushed(registry, shop.pinned, first), second)
    report = shop.run("verify", candidate, "-r", first, "-r", second)
    assert results(report)["adds (baseline)"] == results(report)["opens (baseline)"] == "passed"


def index_of(layout, **prices):
    layers = {f"linux/{name}": [package(SITE_PACKAGES, source)] for name, source in prices.items()}
    return write_index(layout, layers, "all")


def test_an_index_is_promoted_whole_and_only_if_every_platform_has_the_fix(registry, tmp_path):
    production = registry.repository("production")
    flags = [
        "-r",
        write_recipe(tmp_path, probes=[PROBE]),
        "--verify",
        "static",
        "-t",
        f"{production}:live",
        "--push",
    ]
    report_of("verify", registry.push(index_of(tmp_path / "half", amd64=FIXED, arm64=BUGGY)), *flags, exits=1)
    assert registry.tags(production) == []
    whole = registry.push(index_of(tmp_path / "whole", amd64=FIXED, arm64=FIXED))
    report = report_of("verify", whole, *flags)
    assert digest_at(f"{production}:live") == report["image"]["digest"] == whole.partition("@")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either IMAGE or --endpoint"),
        (["oci:a", "--endpoint", "http://localhost"], "either IMAGE or --endpoint"),
        (["--endpoint", "http://localhost", "-t", "a", "--push"], "does not go with"),
        (["--endpoint", "http://localhost"], "no recipe has `smoke`"),
        (["oci:a", "-t", "a"], "both --tag and --push"),
    ],
)
def test_a_wrong_call_is_refused(tmp_path, arguments, message):
    assert (
        message in report_of("verify", "-r", write_recipe(tmp_path), *arguments, exits=2)["error"]["message"]
    )
