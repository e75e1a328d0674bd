"""`pypi:` locations, through the real pip with a folder of wheels as its index."""

import pytest

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.pypi_location import fetch_wheels
from imagepatch.support.progress import SILENT
from tests.python_env.layouts import zipped
from tests.python_env.trees import versions
from tests.support.programs import imagepatch
from tests.support.wheels import wheel, wheel_file

pytestmark = pytest.mark.slow


@pytest.fixture
def index(tmp_path, monkeypatch):
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return folder


def publish(index, name, tag, members):
    metadata = {
        f"{name}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
        "Requires-Python: >=3.99\nRequires-Dist: absent\n",
        f"{name}-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\n",
    }
    (index / f"{name}-1.0-{tag}.whl").write_bytes(zipped(metadata | members))


def test_linux_wheels_of_any_python_are_read_as_installed_and_kept(index, tmp_path):
    publish(index, "a", "cp38-abi3-manylinux1_x86_64", {"a/x.py": "linux", "../outside.py": ""})
    publish(index, "a", "cp312-cp312-win_amd64", {"a/x.py": "windows"})
    publish(index, "b", "cp311-cp311-manylinux_2_35_x86_64", {"b-1.0.data/purelib/b/x.py": "data"})
    fetch_wheels("A==1.0, b==1.0", tmp_path / "cache", SILENT)
    for published in index.iterdir():
        published.unlink()
    files, launch = fetch_wheels("a==1.0,b==1.0", tmp_path / "cache", SILENT)
    environment = Environment(files, launch)
    assert [files.read(environment.locate(file).path) for file in ("a/x.py", "b/x.py")] == [b"linux", b"data"]
    assert versions(environment, "b") == ["1.0"]
    assert files.list("/") == ["site-packages"]


def test_a_source_archive_is_never_built(index, tmp_path):
    (index / "a-1.0.zip").write_bytes(zipped({"a-1.0/setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')"}))
    with pytest.raises(SurroundingsError, match=r"no Linux x86-64 wheel of a==1\.0"):
        fetch_wheels("a==1.0", tmp_path / "cache", SILENT)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text", ["", "a", "a>=1", "a==1,", "a==1.*", "-e==1", "./a==1", "a==1 --pre", "a==1,A==2"]
)
def test_only_exact_versions_are_taken(text, tmp_path):
    with pytest.raises(UsageError):
        fetch_wheels(text, tmp_path, SILENT)


def test_the_lack_of_pip_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SurroundingsError, match="needs pip"):
        fetch_wheels("a==1.0", tmp_path, SILENT)


def test_cat_prints_a_file_of_a_real_wheel():
    release, file = "transformers==5.5.0", "transformers/image_processing_backends.py"
    env = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheel(release).parent)}
    assert (
        imagepatch("cat", "--image", f"pypi:{release}", file, env=env).stdout
        == wheel_file(release, file).decode()
    )


def test_a_recipe_for_one_interpreter_can_be_planned_on_wheels(index, tmp_path):
    publish(index, "a", "py3-none-any", {"a/x.py": ""})
    environment = Environment(*fetch_wheels("a==1.0", tmp_path / "cache", SILENT), "/opt/venv/bin/python")
    assert environment.locate("a/x.py").path == "/site-packages/a/x.py"
