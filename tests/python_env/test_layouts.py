"""The copy that is found is the one that the image's own ENTRYPOINT imports in a container."""

import io
import tarfile

import pytest

from imagepatch.python_env.environment import Environment
from imagepatch.python_env.launch import Launch
from tests.python_env.layouts import IN_EVERY_IMAGE, LAYOUTS, with_second_python
from tests.python_env.trees import image_files
from tests.support.images import Member
from tests.support.python_images import STANDARD_LIBRARY, VERSION, python_layer


@pytest.fixture(scope="module")
def check(containers, tmp_path_factory):
    cache = tmp_path_factory.mktemp("listings")

    def check(layout):
        members = IN_EVERY_IMAGE | layout.members
        imported = containers.output(
            [members],
            entrypoint=layout.command,
            environment=layout.env,
            working_dir=layout.working_dir,
            user=layout.user,
        )
        config = {
            "Entrypoint": layout.command,
            "Env": layout.env,
            "WorkingDir": layout.working_dir,
            "User": layout.user,
        }
        files = image_files(*containers.layers, members, cache=cache)
        found = Environment(files, Launch.from_config({"config": config})).locate("demo/core.py")
        assert imported == f"{layout.serves}/demo/core.py"
        assert getattr(found, "path", found) == imported
        assert len(files.passes) == len(set(files.passes)), "a layer was read twice"

    return check


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(check, name):
    check(LAYOUTS[name])


@pytest.mark.parametrize("name", ["conda", "alternatives", "PYTHONHOME"])
def test_a_second_installation(check, name):
    with tarfile.open(fileobj=io.BytesIO(python_layer())) as tar:
        binary = Member(tar.extractfile(f"usr/local/bin/python{VERSION}").read(), mode=0o755)
        names = [path.split("/")[4] for path in tar.getnames() if path.startswith(f"{STANDARD_LIBRARY}/")]
    check(with_second_python(binary, names)[name])
