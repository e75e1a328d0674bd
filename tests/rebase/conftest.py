"""Releases of one small package as images, and the commands to run on them."""

import itertools
import json
import signal
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from imagepatch.cli.main import make_app
from tests.support.folders import write_tree
from tests.support.images import SITE, write_layout


class Bench:
    def __init__(self):
        self._numbers = itertools.count()

    def base(self, version, **modules):
        """Each keyword is a module of `pkg`. A dict under `files` gives any other file."""
        files = {f"pkg/{name}.py": code for name, code in modules.items() if name != "files"}
        files |= {"pkg/__init__.py": "", **modules.get("files", {})}
        files[f"pkg-{version}.dist-info/METADATA"] = f"Name: pkg\nVersion: {version}\n"
        layer = {f"{SITE}/{name}": content for name, content in files.items()}
        return write_layout(Path(f"base-{next(self._numbers)}"), [layer])

    def write(self, files):
        write_tree(Path(), files)

    def run(self, *arguments, exits=0):
        done = CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == exits, done.stderr
        return done

    def report(self, *arguments, exits=0):
        return json.loads(self.run(*arguments, "--json", exits=exits).stdout)

    def rebase(self, old, new, *recipes, output="next", exits=0):
        named = [word for each in recipes or ["fix.yaml"] for word in ("-r", each)]
        image = ["--image", old] if old else []
        return self.report("rebase", *named, *image, "--onto", new, "--output", output, exits=exits)

    def build(self, recipes, base):
        """The image, and the package's files in its new layer as tarfile reads them."""
        layout = Path(f"built-{next(self._numbers)}")
        image = f"oci:{layout}:fixed"
        self.run("build", "-r", recipes, "--image", base, "--verify", "static", "--output", image)

        def blob(descriptor):
            return layout / "blobs" / descriptor["digest"].replace(":", "/")

        manifest = blob(json.loads((layout / "index.json").read_text())["manifests"][0])
        with tarfile.open(blob(json.loads(manifest.read_text())["layers"][-1])) as layer:
            members = [each for each in layer if each.isfile() and f"{SITE}/" in each.name]
            files = {x.name.partition(f"{SITE}/")[2]: layer.extractfile(x).read().decode() for x in members}
        return image, files

    def outcomes(self, recipes, base, exits=0):
        (image,) = self.report("plan", "-r", recipes, "--image", base, exits=exits)["images"]
        return [each["outcome"] for each in image["recipes"]]

    def audit(self, image, recipes="next", exits=0):
        return self.run("audit", image, "--require", recipes, exits=exits)

    @staticmethod
    def verdicts(report):
        return [change["verdict"] for recipe in report["rebased"] for change in recipe["changes"]]


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return Bench()
