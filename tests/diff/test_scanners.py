"""Trivy and Grype drop what the OpenVEX document says is fixed, and nothing else."""

import select
import socket

import pytest

from tests.audit.variants import PYTHON, write_recipe
from tests.diff.rig import installed, report, shown
from tests.diff.scanners import Scanners
from tests.support.images import write_index

pytestmark = pytest.mark.slow

CVE = "CVE-2099-0001"


@pytest.fixture(scope="module")
def scanners(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = "http://{}:{}".format(*proxy.getsockname())
        yield Scanners(tmp_path_factory.mktemp("scanners"), address, CVE, ["my-shop", "my.shop", "other"])
        assert not select.select([proxy], [], [], 0)[0], "a scanner tried to reach the network"


@pytest.mark.parametrize("scanner", ["trivy", "grype"])
def test_a_scanner_drops_the_fixed_package_of_the_fixed_image(scanner, scanners, registry, tmp_path):
    layers = [PYTHON, installed(name="My.Shop", version="1.0+cu128"), installed({"other.py": ""}, "other")]
    base = registry.push(write_index(tmp_path / "base", {"linux/amd64": layers, "linux/arm64": layers}))
    recipe, repository = write_recipe(tmp_path, fixes=[CVE]), registry.repository("team/server")
    for tag, platform in (("one", "linux/amd64"), ("all", "all")):
        words = ("--verify", "static", "--platform", platform, "--push", "-t", f"{repository}:{tag}")
        report("build", "-r", recipe, "--image", base, *words)

    def remaining(image, *audited, exits=0):
        document = tmp_path / "fixes.openvex.json"
        document.write_text(shown("audit", *audited, "--format", "openvex", exits=exits).stdout)
        return len(getattr(scanners, scanner)(image, "--vex", document))

    one, both = f"{repository}:one", f"{repository}:all"
    assert len(getattr(scanners, scanner)(one)) == 2
    assert remaining(one, one) == 1
    assert remaining(both, both, "--platform", "all") == 1
    assert remaining(both, both) == {"trivy": 1, "grype": 2}[scanner]
    assert remaining(base, base, one, "--require", recipe, exits=1) == 2
