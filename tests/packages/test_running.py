"""`audit --running` on containers whose image has an install."""

from contextlib import ExitStack, closing

import pytest

from tests.audit.variants import details
from tests.packages.rig import NEW, install, installed, outcomes, recipe, wheel
from tests.proof.shop import eventually
from tests.support.bases import build
from tests.support.engines import connect
from tests.support.images import write_layout
from tests.support.programs import report_of
from tests.support.python_images import SITE_PACKAGES, python_layer

pytestmark = pytest.mark.slow

DEMO = f"/{SITE_PACKAGES}/demo"
SERVE = "exec python3 -uc 'import demo.core, time; print(1); time.sleep(900)'"


def test_what_a_container_does_to_an_installed_package_is_seen(
    containerd_host, monkeypatch, tmp_path, unique_tag
):
    monkeypatch.setenv("DOCKER_HOST", containerd_host)
    site = installed(site=SITE_PACKAGES) | installed(
        "unwanted", files={"unwanted.py": ""}, site=SITE_PACKAGES
    )
    base = write_layout(tmp_path / "base", [python_layer(), site])
    large = wheel(tmp_path, files=NEW | {"demo/kernels.bin": bytes(17 << 20)})
    fix = recipe(tmp_path, install(large), {"uninstall": "unwanted"})
    build(fix, base, "-t", unique_tag)
    (tmp_path / "core.py").write_text("x = 1\n")
    cases = {
        "intact": ("true", [], ""),
        "edited": (f"echo 'x = 1' > {DEMO}/core.py", [], f"{DEMO}/core.py is not as"),
        "large": (f"echo >> {DEMO}/kernels.bin", [], f"{DEMO}/kernels.bin is not as"),
        "mounted": ("true", [f"{tmp_path}/core.py:{DEMO}/core.py:ro"], f"{DEMO}/core.py is not as"),
        "back": (f"echo > /{SITE_PACKAGES}/unwanted.py", [], "Python still imports"),
    }
    with closing(connect()) as client, ExitStack() as cleanup:
        cleanup.callback(client.api.remove_image, unique_tag)
        for name, (script, volumes, _) in cases.items():
            command = ["sh", "-c", f"{script} && {SERVE}"]
            options = {"volumes": volumes, "network_mode": "none", "stop_signal": "SIGKILL"}
            container = client.containers.create(unique_tag, command, name=f"install-{name}", **options)
            cleanup.callback(container.remove, force=True)
            container.start()
            eventually(container.logs)
        report = report_of("audit", "--running", "--require", fix, exits=1)

    rows = {row["services"][0].removeprefix("install-"): row for row in report["images"]}
    assert {name: (row["ok"], *outcomes(row)) for name, row in rows.items()} == {
        "intact": (True, "present"),
        "edited": (False, "missing"),
        "large": (False, "missing"),
        "mounted": (False, "missing"),
        "back": (False, "rejected"),
    }
    for name, (_, _, cause) in cases.items():
        assert cause in details(rows[name])
