"""An image that Docker built from an exported context has other layers, and the same record."""

from tests.audit.variants import BYTECODE, details, outcomes, shop, write_recipe
from tests.support.bases import skopeo_copy
from tests.support.images import SITE, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer


def test_it_is_intact(engine, unique_tag, tmp_path):
    files = {
        name.replace(SITE, SITE_PACKAGES): text for name, text in (shop() | {BYTECODE: bytes(32)}).items()
    }
    base = write_layout(tmp_path / "base", [python_layer(), files])
    imagepatch("export", "-r", write_recipe(tmp_path), "--image", base, "--output", tmp_path / "context")
    skopeo_copy(base, f"docker-daemon:{unique_tag}-base")
    run(
        "docker",
        "build",
        "--force-rm",
        "-t",
        unique_tag,
        f"--build-arg=BASE={unique_tag}-base",
        tmp_path / "context",
    )
    (row,) = report_of("audit", f"docker-daemon:{unique_tag}")["images"]
    assert (row["record"], outcomes(row)) == ("passed", {"fix": "applied"})
    assert "holds only what the record declares" in details(row, "passed")
