import pytest

from imagepatch.python_env.metadata.wheel_record import record_hash
from tests.python_env.trees import PYTHON, SITE, VENV, VENV_SITE, environment, package, versions


def dist_info(version, site=SITE, core=None):
    record = f"demo/core.py,{record_hash(core.encode())},{len(core)}\n" if core else ""
    return {
        f"{site}/demo-{version}.dist-info/METADATA": "",
        f"{site}/demo-{version}.dist-info/RECORD": record,
    }


@pytest.mark.parametrize(
    ("path", "version"),
    [
        ("De_mo-0.19.1.dev6+g6d4a8e6d2.dist-info/METADATA", "0.19.1.dev6+g6d4a8e6d2"),
        ("de.mo-0.4.9.post2.dist-info/METADATA", "0.4.9.post2"),
        ("de_mo-2.0-py3.12.egg-info/PKG-INFO", "2.0"),
        ("de_mo-2.0.egg-info", "2.0"),
        ("de_mo-1.0_cu118.dist-info/METADATA", "1.0+cu118"),
        ("de_mo.egg-info/PKG-INFO", "1.0+cu118"),
    ],
)
def test_a_version_comes_from_the_name_where_that_is_exact(path, version):
    image = environment(PYTHON, {f"{SITE}/{path}": "Name: de-mo\r\nVersion: 1.0+cu118\r\n"})
    assert versions(image, "DE-MO") == [version]
    assert versions(image, "de") == []


def test_the_first_on_the_path_serves():
    trees = PYTHON, VENV, dist_info("1.0"), dist_info("2.0", VENV_SITE)
    assert versions(environment(*trees), "demo") == ["1.0"]
    assert versions(environment(*trees, Env=["PATH=/opt/venv/bin"]), "demo") == ["2.0"]


@pytest.mark.parametrize(("core", "version"), [("v = 1", "1.0"), ("v = 2", "2.0"), ("v = 10", "10.0")])
def test_of_stale_duplicates_the_one_that_fits_the_files_counts(core, version):
    records = (dist_info(f"{number}.0", core=f"v = {number}") for number in (1, 2, 10))
    image = environment(PYTHON, package(SITE, core=core), *records, {f"{SITE}/demo-3.0.dist-info/x": ""})
    assert versions(image, "demo") == [version]


def test_no_version_is_guessed():
    assert versions(environment(PYTHON, dist_info("1.0"), dist_info("2.0")), "demo") == ["1.0", "2.0"]
    assert len(environment(dist_info("1.0"), dist_info("2.0", VENV_SITE)).distributions("demo")) == 2


def test_a_checkout_that_hides_the_package_is_not_of_its_version():
    image = environment(PYTHON, package(SITE), dist_info("1.0"), package("/src"), Env=["PYTHONPATH=/src"])
    assert [each.shadowed_by for each in image.distributions("demo")] == ["/src/demo"]
    assert image.locate("demo/core.py").distribution is None


def test_a_package_of_another_name_is_owned_through_record():
    record = {f"{SITE}/pillow-11.0.dist-info/RECORD": "PIL/core.py,,\n"}
    image = environment(PYTHON, package(SITE, "PIL"), dist_info("1.0"), record)
    assert image.locate("PIL/core.py").distribution.name == "pillow"
