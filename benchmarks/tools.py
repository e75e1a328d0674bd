"""Each tool's way to get the same one-line fix from one registry repository into another."""

import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import measure
from tests.support.programs import IMAGEPATCH, need, run
from tests.support.python_images import SITE_PACKAGES

FILE = f"{SITE_PACKAGES}/transformers/image_processing_backends.py"


class Fix(NamedTuple):
    """One change, as a `sed` command makes it and as the result shows it."""

    file: str
    sed: str
    shows: str


FIRST = Fix(FILE, r"s/image = image\.numpy()/image = image.cpu().numpy()/", "image = image.cpu().numpy()")


class Tools:
    def __init__(self, registry, scratch, host=None):
        """`host` is another way to the registry."""
        self.registry = registry
        self.scratch = scratch
        self.host = host or registry.host

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def target(self):
        """A new repository each time, so that every tool has to mount the base's layers."""
        return self.registry.repository("out/patched").replace(self.registry.host, self.host) + ":fixed"

    def imagepatch(self, base, cache, recipe="gemma4", *, fix=None, load_as=None, env=None):
        """Its home, working and temporary folder are one that must stay empty."""
        home = self.folder()
        target = load_as or self.target()
        command = [*IMAGEPATCH, "build", "-r", recipe, "--image", base, "--verify", "static", "--tag", target]
        settings = {**os.environ, "IMAGEPATCH_CACHE": str(cache), "HOME": str(home), "TMPDIR": str(home)}
        measured = measure([*command, *([] if load_as else ["--push"])], cwd=home, env=settings | (env or {}))
        assert not list(home.iterdir()), f"imagepatch left files outside its cache, in {home}"
        if (fix or recipe == "gemma4") and not load_as:
            self._check_fixed(target, fix or FIRST)
        return measured

    def download(self, base, digests):
        """Every layer at once, to nowhere."""
        name = base.partition("@")[0].partition("/")[2]
        places = (f"http://{self.host}/v2/{name}/blobs/{digest}" for digest in digests)
        words = [word for place in places for word in (place, "-o", os.devnull)]
        return measure([need("curl"), "--fail", "--parallel", "--parallel-immediate", *words])

    def crane(self, base, *, stop_early, fix=FIRST):
        target = self.target()
        # When tar stops early, crane dies of the closed pipe, and the pipeline's status is tar's.
        script = f"""
            crane export {base} - | tar -x {"--occurrence=1" if stop_early else ""} {fix.file}
            sed -i '{fix.sed}' {fix.file}
            tar -cf layer.tar {fix.file}
            crane append --base {base} --new_layer layer.tar --new_tag {target}"""
        measured = measure(script, cwd=self.folder())
        self._check_fixed(target, fix)
        return measured

    def docker(self, base, *, pull=False, push=True, fix=FIRST):
        target = self.target()
        steps = [
            *([f"docker pull {base}"] if pull else []),
            f"docker build --no-cache --network none -t {target} .",
            *([f"docker push {target}"] if push else []),
        ]
        # BuildKit would keep the base in its own cache, and the engine would not be empty next time.
        measured = measure(
            "\n".join(steps), cwd=self._context(base, fix), env={**os.environ, "DOCKER_BUILDKIT": "0"}
        )
        run("docker", "rmi", target)
        assert "Already exists" not in measured.output, "the engine was not empty: it held layers of the base"
        if push:
            self._check_fixed(target, fix)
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

    def _context(self, base, fix=FIRST):
        folder = self.folder()
        Path(folder, "Dockerfile").write_text(f"FROM {base}\nRUN sed -i '{fix.sed}' /{fix.file}\n")
        return folder

    def _check_fixed(self, target, fix=FIRST):
        """A time counts only if the top layer that was pushed holds the fix."""
        top = json.loads(run("crane", "manifest", target))["layers"][-1]["digest"]
        assert fix.shows in run("tar", "-xOf", self.registry.blob_path(top), fix.file)
