import uuid
from contextlib import contextmanager

import pytest

from tests.python_env.trees import as_tar
from tests.support.programs import need
from tests.support.python_images import program_members, python_layer


class Containers:
    """Containers of a Python image with more files put in."""

    def __init__(self, engine):
        self.engine = engine
        self.repository = f"localhost/pyenv-{uuid.uuid4().hex[:12]}"
        self.image = f"{self.repository}:python"
        self.layers = [python_layer(), as_tar(program_members(need("bash"), "usr/bin/bash"))]
        engine.api.import_image_from_data(self.layers[0], self.repository, "python")
        self.image = self.commit(self.layers[1:], "true", {})

    @contextmanager
    def finished(self, layers, image=None, **options):
        container = self.engine.containers.create(image or self.image, network_mode="none", **options)
        try:
            for members in layers:
                container.put_archive("/", as_tar(members))
            container.start()
            assert container.wait()["StatusCode"] == 0, container.logs().decode()
            yield container
        finally:
            container.remove(force=True, v=True)

    def output(self, layers=(), image=None, **options):
        with self.finished(layers, image, **options) as container:
            return container.logs(stderr=False).decode().strip()

    def commit(self, layers, script, config, image=None, **options):
        """What a Dockerfile's COPY and RUN would make."""
        tag = uuid.uuid4().hex[:12]
        with self.finished(layers, image, command=["/bin/sh", "-ec", script], **options) as container:
            container.commit(self.repository, tag, conf={"Cmd": ["/bin/bash"], **config})
        return f"{self.repository}:{tag}"


@pytest.fixture(scope="session")
def containers(engine):
    made = Containers(engine)
    yield made
    for image in engine.api.images(made.repository):
        for tag in image["RepoTags"]:
            engine.api.remove_image(tag, force=True)
