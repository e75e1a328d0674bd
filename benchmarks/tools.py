"""Each tool's way to get the same one-line fix from one registry repository into another."""

import itertools
import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measuring import measure
from tests.support.programs import IMAGEPATCH, run
from tests.support.python_images import SITE_PACKAGES

FILE = f"{SITE_PACKAGES}/transformers/image_processing_backends.py"
SED = r"s/image = image\.numpy()/image = image.cpu().numpy()/"


class Tools:
    def __init__(self, registry, scratch):
        self.registry = registry
        self.scratch = scratch
        self._numbers = itertools.count()

    def folder(self):
        path = self.scratch / str(next(self._numbers))
        path.mkdir()
        return path

    def target(self):
        """A new repository each time, so that every tool has to mount the base's layers."""
        return self.registry.repository("out/patched") + ":fixed"

    def imagepatch(self, base, cache, recipe="gemma4", *, load_as=None, env=None):
        """Its home, working and temporary folder are one that must stay empty."""
        home = self.folder()
        target = load_as or self.target()
        command = [*IMAGEPATCH, "build", "-r", recipe, "--image", base, "--verify", "static", "--tag", target]
        settings = {**os.environ, "IMAGEPATCH_CACHE": str(cache), "HOME": str(home), "TMPDIR": str(home)}
        measured = measure([*command, *([] if load_as else ["--push"])], cwd=home, env=settings | (env or {}))
        assert not list(home.iterdir()), f"imagepatch left files outside its cache, in {home}"
        if recipe == "gemma4" and not load_as:
            self._check_fixed(target)
        return measured

    def crane(self, base, *, stop_early):
        target = self.target()
        # When tar stops early, crane dies of the closed pipe, and the pipeline's status is tar's.
        script = f"""
            crane export {base} - | tar -x {"--occurrence=1" if stop_early else ""} {FILE}
            sed -i '{SED}' {FILE}
            tar -cf layer.tar {FILE}
            crane append --base {base} --new_layer layer.tar --new_tag {target}"""
        measured = measure(script, cwd=self.folder())
        self._check_fixed(target)
        return measured

    def docker(self, base, *, pull=False, push=True):
        target = self.target()
        steps = [
            *([f"docker pull {base}"] if pull else []),
            f"docker build --no-cache --network none -t {target} .",
            *([f"docker push {target}"] if push else []),
        ]
        # BuildKit would keep the base in its own cache, and the engine would not be empty next time.
        measured = measure(
            "\n".join(steps), cwd=self._context(base), env={**os.environ, "DOCKER_BUILDKIT": "0"}
        )
        run("docker", "rmi", target)
        assert "Already exists" not in measured.output, "the engine was not empty: it held layers of the base"
        if push:
            self._check_fixed(target)
        return measured

    @contextmanager
    def buildah(self, base):
        """Gives a function that builds and pushes, with a store of its own that starts empty."""
        store = self.folder()
        buildah = f"buildah --root {store}/root --runroot {store}/run"

        def build():
            target = self.target()
            script = f"""
                {buildah} build --tls-verify=false --isolation chroot --format docker -t {target} .
                {buildah} push --tls-verify=false {target}"""
            measured = measure(script, cwd=self._context(base))
            self._check_fixed(target)
            return measured

        try:
            yield build
        finally:
            measure(f"{buildah} rmi --all --force")
            shutil.rmtree(store, ignore_errors=True)

    def _context(self, base):
        folder = self.folder()
        Path(folder, "Dockerfile").write_text(f"FROM {base}\nRUN sed -i '{SED}' /{FILE}\n")
        return folder

    def _check_fixed(self, target):
        """A time counts only if the top layer that was pushed holds the fix."""
        top = json.loads(run("crane", "manifest", target))["layers"][-1]["digest"]
        assert "image = image.cpu().numpy()" in run("tar", "-xOf", self.registry.blob_path(top), FILE)
