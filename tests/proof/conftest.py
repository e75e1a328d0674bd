import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress

import pytest

from tests.proof.shop import package, write_recipe
from tests.support.images import write_layout
from tests.support.programs import IMAGEPATCH, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer


class Shop:
    """The shop's base image. Its label marks every container and image that a run makes of it."""

    def __init__(self, engine, label, pinned, layout):
        self.engine = engine
        self.label = label
        self.pinned = pinned
        self.layout = layout

    def containers(self, **filters):
        return self.engine.api.containers(all=True, filters={"label": self.label, **filters})

    def tags(self):
        images = self.engine.api.images(filters={"label": self.label})
        return {tag for image in images for tag in image["RepoTags"] or () if "<none>" not in tag}

    def arguments(self, *recipes):
        return ["--image", self.pinned, *(word for recipe in recipes for word in ("-r", recipe))]

    def run(self, *arguments, exits=0, **options):
        """The report of a command that must leave no container, and no tag but those that it reports."""
        before = self.tags()
        report = report_of(*arguments, exits=exits, **options)
        assert self.containers() == []
        assert self.tags() - before <= set((report["image"] or {}).get("references", ()))
        return report

    def build(self, folder, *flags, exits=0, env=None, **recipe):
        arguments = self.arguments(write_recipe(folder, **recipe))
        return self.run("build", *arguments, *flags, exits=exits, env=env)

    @contextmanager
    def building(self, recipe):
        command = [*IMAGEPATCH, "build", "--json", *map(str, self.arguments(recipe))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGTERM)


@pytest.fixture(scope="session")
def shop(engine, registry, tmp_path_factory):
    label = f"shop-{uuid.uuid4().hex}"
    config = {"Labels": {label: ""}, "User": "1000:1000", "Volumes": {"/scratch": {}}}
    layers = [python_layer(), package(SITE_PACKAGES)]
    layout = write_layout(tmp_path_factory.mktemp("shop"), layers, config)
    shop = Shop(engine, label, registry.push(layout), layout)
    run("docker", "pull", shop.pinned)
    yield shop
    for container in shop.containers():
        engine.api.remove_container(container["Id"], v=True, force=True)
    for image in engine.api.images(filters={"label": label}):
        with suppress(OSError):
            engine.api.remove_image(image["Id"], force=True)
