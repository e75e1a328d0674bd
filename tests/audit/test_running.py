"""`audit --running`, on engines of the tests' own, where no other container runs."""

from contextlib import ExitStack, closing

import pytest

from tests.audit.variants import details, outcomes
from tests.proof.shop import BUGGY, FIXED, PRICES, eventually, package, write_files, write_recipe
from tests.support.bases import build
from tests.support.engines import connect
from tests.support.images import write_layout
from tests.support.programs import report_of
from tests.support.python_images import SITE_PACKAGES, python_layer

pytestmark = pytest.mark.slow

SERVE = "exec python3 -uc 'import time; print(1); time.sleep(900)'"
EDIT = f"python3 -c \"import os; open('{PRICES}', 'w').write(os.environ['FIXED'])\""


@pytest.mark.parametrize("kind", ["containerd", "podman"])
def test_start_up_commands_and_mounts_are_seen(kind, request, monkeypatch, registry, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", request.getfixturevalue(f"{kind}_host"))
    shop = package(SITE_PACKAGES) | {f"{SITE_PACKAGES}/shop-1.0.dist-info/METADATA": ""}
    base = registry.push(write_layout(tmp_path / "base", [python_layer(), shop]))
    recipe = write_recipe(tmp_path, fixes=["CVE-2099-0001"])
    patched = build(recipe, base, "-t", f"{registry.repository()}:fixed", "--push", "--attest")["image"][
        "pinned"
    ][0]
    write_files(package("old"), tmp_path)
    (tmp_path / "prices.py").write_text(BUGGY)
    cases = {
        "intact": (patched, SERVE, []),
        "lacking": (base, SERVE, []),
        "mounted": (patched, SERVE, [f"{tmp_path}/prices.py:{PRICES}:ro"]),
        "redirected": (patched, f"export PYTHONPATH=/old; {SERVE}", [f"{tmp_path}/old:/old:ro"]),
        "sed": (base, f"{EDIT} && {SERVE}", []),
    }
    with closing(connect()) as client, ExitStack() as cleanup:
        names = {image: image.partition("@")[0] for image in (base, patched)}
        for name in names.values():
            client.images.pull(name)
            cleanup.callback(client.api.remove_image, name)
        for name, (image, script, volumes) in cases.items():
            container = client.containers.create(
                names[image],
                ["sh", "-c", script],
                name=f"audit-{name}",
                labels={"com.docker.compose.service": name},
                environment={"FIXED": FIXED},
                volumes=volumes,
                network_mode="none",
                stop_signal="SIGKILL",
            )
            cleanup.callback(container.remove, force=True)
            container.start()
            eventually(container.logs)
        report = report_of("audit", "--running", "--require", recipe, exits=1)
        assert len(client.containers.list(all=True)) == len(cases)

    rows = {row["services"][1]: row for row in report["images"]}
    assert {name: (outcomes(row)["fix"], row["record"], row["ok"]) for name, row in rows.items()} == {
        "intact": ("present", "passed", True),
        "lacking": ("missing", None, False),
        "mounted": ("missing", "failed", False),
        "redirected": ("missing", "failed", False),
        "sed": ("present", None, True),
    }
    assert [name for name, row in rows.items() if row["vulnerabilities"][0]["status"] == "fixed"] == [
        "intact"
    ]
    assert rows["intact"]["identity"]["digest"] == patched.partition("@")[2]
    assert "/old/shop/prices.py shadows" in details(rows["redirected"])
    assert "changed in the container" in details(rows["sed"], "not-run")
    assert [each["command"] for each in rows["intact"]["attestations"]] == ["build"]
