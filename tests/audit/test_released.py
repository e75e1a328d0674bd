"""Images that the first release built and really fixed. The archive is never made again.

It holds their OCI layout and their recipes. In each image, later recipes build on earlier ones.
"""

import tarfile
from pathlib import Path

import pytest

from tests.support.programs import report_of


@pytest.mark.parametrize(
    ("tag", "recipes"),
    [
        ("one-build", ["fix", "quiet", "module", "floats"]),
        ("refined", ["diff", "floats", "guard", "other-guard"]),
        ("stepwise", ["text", "steps", "quiet"]),
    ],
)
def test_it_still_passes(tag, recipes, tmp_path):
    with tarfile.open(Path(__file__).with_name("released.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    image, paths = f"oci:{tmp_path}/images:{tag}", [tmp_path / f"{name}.yaml" for name in recipes]
    (row,) = report_of("audit", image, *(f"--require={path}" for path in paths))["images"]
    assert (row["ok"], row["record"]) == (True, "passed")
    (planned,) = report_of("plan", "--image", image, *(f"--recipe={path}" for path in paths))["images"]
    assert [each["outcome"] for each in planned["recipes"]] == ["present"] * len(recipes)
