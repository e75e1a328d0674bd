"""What `install`, `uninstall`, globs and modes do is explained by the record."""

import pytest

from tests.audit.variants import Variant
from tests.diff.rig import built, changes, report, short
from tests.packages import rig
from tests.support.images import SITE


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_only_an_edit_after_the_build_is_listed(tmp_path, version):
    shared = {"demo/new.py": "", "other/a.py": "A = 1\n", "other/b.py": "A = 1\n", "other/c.txt": ""}
    base = rig.base(
        tmp_path,
        rig.installed(),
        rig.installed("other", files=shared),
        rig.installed("gone", files={"gone.py": ""}),
    )
    edits = (
        rig.install(rig.wheel(tmp_path, version=version)),
        {"uninstall": "gone"},
        {"file": "demo/core.py", "replace": "x = 2", "with": "x = 3"},
        {"file": "other/*.py", "replace": "A = 1", "with": "A = 2", "count": 2},
        {"file": "other/a.py", "mode": "0755"},
        {"file": "other/c.txt", "remove": True},
    )
    recipe = rig.recipe(tmp_path, *edits, fixes=["CVE-2099-0001"])
    location = built(base, recipe)
    for options in ([], ["--against", base]):
        explained = {short(each["path"]) for each in report("diff", location, *options)["explained"]}
        assert {
            f"demo-{version}.dist-info",
            "gone-1.0.dist-info",
            "demo/core.py",
            "other/b.py",
            "other/c.txt",
        } < explained
    (stated,) = report("audit", location)["images"][0]["vulnerabilities"]
    assert (stated["status"], sorted(stated["packages"])) == ("fixed", [f"demo {version}", "other 1.0"])
    edited = Variant.of(location).then({f"{SITE}/demo/__init__.py": "1"}).save("edited")
    assert changes(edited) == {"demo/__init__.py": "changed"}


def test_an_install_is_not_fixed_beside_another_copy_of_its_version(tmp_path):
    base = rig.base(tmp_path, rig.installed(), rig.installed(site="opt/env/lib/python3.12/site-packages"))
    for version, status in (("1.0", "under_investigation"), ("2.0", "fixed")):
        recipe = rig.recipe(
            tmp_path, rig.install(rig.wheel(tmp_path, version=version)), fixes=["CVE-2099-0001"]
        )
        (stated,) = report("audit", built(base, recipe))["images"][0]["vulnerabilities"]
        assert stated["status"] == status


def test_a_later_uninstall_explains_a_patched_file_that_is_gone(tmp_path):
    edit = {"file": "demo/core.py", "replace": "x = 1", "with": "x = 2"}
    patched = built(rig.base(tmp_path, rig.installed()), rig.recipe(tmp_path, edit))
    location = built(patched, rig.recipe(tmp_path, {"uninstall": "demo"}, name="drop"), "dropped")
    assert [each["recipes"] for each in report("diff", location)["explained"]] == [["drop"]]
