"""A rollout that is proved on the cluster, and the audit of what its pods run."""

import pytest
import yaml

from tests.kubernetes.site import most_at_once, pod, resource
from tests.proof.shop import BUGGY, PRICES, PROBE, eventually, package, results, write_recipe
from tests.support.bases import skopeo_copy
from tests.support.images import write_index, write_layout
from tests.support.programs import report_of
from tests.support.python_images import SITE_PACKAGES, python_layer


def server(name, image, container=None, **spec):
    own = {"name": "server", "image": image, "command": ["python3", "-m", "shop.server", "8000"]}
    return resource("Pod", name, **pod(own | (container or {}), terminationGracePeriodSeconds=0, **spec))


def test_the_images_of_a_rollout_share_one_limit(site):
    layers = [python_layer(), package(SITE_PACKAGES), {"etc/other": ""}]
    other = site.cluster.registry.push(write_layout(site.folder / "other", layers))
    file = site.folder / "pods.yaml"
    file.write_text(yaml.safe_dump_all([server("one", site.base), server("two", other)]))
    recipe = write_recipe(site.folder, probes=[PROBE])
    flags = ("--to", site.repository, "--write", "--parallel=3", *site.on_cluster())

    with site.watching("jobs") as jobs:
        report = site.run("rollout", "--from", file, "-r", recipe, *flags)

    assert [results(row)["adds (baseline)"] for row in report["images"]] == ["passed", "passed"]
    # One image alone never has more than two.
    assert most_at_once(jobs) == 3
    proved = {each["object"]["spec"]["template"]["spec"]["containers"][0]["image"][-64:] for each in jobs}
    deployed = {each["spec"]["containers"][0]["image"][-64:] for each in yaml.safe_load_all(file.read_text())}
    assert proved == deployed | {site.base[-64:], other[-64:]}


def test_the_audit_reads_the_digests_that_run_and_not_what_their_tags_name_now(site):
    registry, recipe, tag = site.cluster.registry, write_recipe(site.folder), f"{site.repository}:prod"
    layout = write_layout(site.folder / "old", [python_layer(), package(SITE_PACKAGES), {"etc/old": ""}])
    old = registry.push(layout, site.repository, "prod")
    site.apply(server("stale", tag))
    eventually(site.running)
    built = report_of("build", "-r", recipe, "--image", old, "--tag", tag, "--push", "--verify=static")
    pull = {"imagePullPolicy": "Always"}
    mount = {"volumeMounts": [{"name": "old", "mountPath": PRICES, "subPath": "prices.py"}]}
    site.apply(
        resource("ConfigMap", "old", data={"prices.py": BUGGY}),
        server("fresh", tag, pull),
        server("masked", tag, pull | mount, volumes=[{"name": "old", "configMap": {"name": "old"}}]),
        server("pending", old, nodeSelector={"gpu": "none-such"}),
    )
    eventually(lambda: len(site.running()) == 3)
    audit = ("audit", "--running", "--on", "kubernetes", "--require", recipe)

    rows = {row["services"][0]: row for row in report_of(*audit, env=site.env, exits=1)["images"]}

    assert {name: row["ok"] for name, row in rows.items()} == {"fresh": True, "masked": False, "stale": False}
    assert rows["stale"]["image"]["digest"] == old.partition("@")[2]
    assert rows["fresh"]["image"]["digest"] == built["image"]["digest"]
    assert f"the mount at {PRICES} hides" in rows["masked"]["error"]["message"]
    report_of(*audit, "--skip=stale", "--skip=masked", env=site.env)
    elsewhere = report_of(*audit, "--namespace=default", env=site.env, exits=3)
    assert 'cannot list resource "pods"' in elsewhere["error"]["message"]


@pytest.mark.parametrize("has_same_digest", [True, False])
def test_the_audit_reads_the_running_digest_from_a_repository_that_has_it(site, has_same_digest):
    registry, layers = (
        site.cluster.registry,
        [python_layer(), package(SITE_PACKAGES), {"etc/a": site.namespace}],
    )
    index = write_index(site.folder / "index", {"linux/amd64": layers})
    theirs = registry.push(index, f"{registry.host}/a-{site.namespace}")
    name, digest = theirs.replace(":base@", "@").split("@")
    skopeo_copy(f"docker://{name}@{digest}", f"docker://{site.repository}:prod", *["--all"] * has_same_digest)
    site.apply(server("first", theirs))
    eventually(site.running)
    site.apply(server("second", f"{site.repository}:prod"))
    eventually(lambda: len(site.running()) == 2)
    assert {each["status"]["containerStatuses"][0]["imageID"] for each in site.get("pods")} == {
        f"{name}@{digest}"
    }

    (row,) = report_of("audit", "--running", "--on", "kubernetes", "--skip=first", env=site.env)["images"]

    assert row["image"]["references"] == [f"{site.repository if has_same_digest else name}@{digest}"]


def test_a_node_that_knows_the_image_by_its_index_still_runs_the_right_one(site):
    layers = [python_layer(), package(SITE_PACKAGES), {"etc/indexed": ""}]
    index = write_index(site.folder / "index", {"linux/amd64": layers})
    site.base = site.cluster.registry.push(index, f"{site.cluster.registry.host}/a-first-name")
    site.apply(server("production", site.base))
    eventually(site.running)
    site.kubectl("delete", "pod", "production")

    with site.watching("pods") as pods:
        report = site.build("--no-recorder", "--candidates", site.repository, probes=[PROBE])

    assert results(report)["adds (baseline)"] == "passed"
    statuses = [status for each in pods for status in each["object"]["status"].get("containerStatuses", ())]
    assert site.base.replace(":base@", "@") in {status["imageID"] for status in statuses}
