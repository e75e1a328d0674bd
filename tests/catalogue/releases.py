"""Real releases without their compiled parts, and the table of those that each recipe is tested on."""

import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from imagepatch.plan.planner import plan_recipes
from imagepatch.python_env.launch import Launch
from imagepatch.recipe.load import load_recipes
from imagepatch.support.folder_files import FolderFiles
from tests.support.images import SITE
from tests.support.programs import ROOT, run
from tests.support.wheels import made_once

RECIPES = ROOT / "recipes"
CHECKED = tomllib.loads(Path(__file__).with_name("checked.toml").read_text())


def python_files(requirement):
    """A folder with a wheel's sources and metadata. The rest of a vLLM wheel is a gigabyte of kernels."""

    def unpack(to):
        pip = (sys.executable, "-m", "pip", "download", "-q", "--no-cache-dir", "--ignore-requires-python")
        with tempfile.TemporaryDirectory() as scratch:
            run(*pip, "--no-deps", "--only-binary=:all:", "-d", scratch, requirement)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as archive:
                archive.extractall(to, [n for n in archive.namelist() if n.endswith(".py") or "-info/" in n])

    return made_once(f"sources-{requirement}", unpack)


def install(release, root):
    """Copy `A==1,B==2` under a root, and return its site-packages."""
    for requirement in release.split(","):
        shutil.copytree(python_files(requirement), root / SITE, dirs_exist_ok=True)
    return root / SITE


def case(*values):
    """Parameters of a test, which is heavy when it needs a vLLM wheel."""
    heavy = any("vllm==" in value for value in values)
    return pytest.param(*values, marks=[pytest.mark.heavy] * heavy)


def load(recipe):
    return load_recipes([str(RECIPES / f"{recipe}.yaml")])[-1]


def outcomes(recipe, root, *, write=False):
    """Plan a bundled recipe on a root, with no record: the outcome of it and of each that it includes."""
    plan = plan_recipes(
        load_recipes([str(RECIPES / f"{recipe}.yaml")]), FolderFiles(root), Launch.from_config({})
    )
    if write:
        assert plan.ok, plan.error().message
        for path, change in plan.changes.items():
            if change.content is None:
                (root / path[1:]).unlink()
            else:
                (root / path[1:]).write_bytes(change.content)
    return {report.name: report.outcome for report in plan.reports}


def replace_once(path, old, new):
    source = path.read_text()
    assert source.count(old) == 1, f"{path} has {source.count(old)} of {old!r}"
    path.write_text(source.replace(old, new))
