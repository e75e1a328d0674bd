"""Installed packages in audits: with a record, without one, and after tampering."""

import json

import pytest

from tests.audit.variants import UNCHECKED, Variant
from tests.packages.rig import (
    FIX,
    NEW,
    base,
    build,
    cli,
    files_of,
    install,
    installed,
    outcomes,
    pinned,
    recipe,
    wheel,
)
from tests.support.images import SITE
from tests.support.programs import imagepatch

LARGE = 17 << 20


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)


def failures(report):
    return "\n".join(check["detail"] for check in report["checks"] if check["result"] == "failed")


def test_a_record_spares_the_download_and_another_version_needs_none(tmp_path, offline):
    new, image = wheel(tmp_path), base(tmp_path, installed())
    built = build(image, recipe(tmp_path, install(new), FIX))["at"]
    by_index = recipe(tmp_path, pinned(new), FIX)
    report = cli("audit", built, "--require", by_index)
    assert outcomes(report) == ["present"]
    assert any(
        "was not fetched" in check["detail"] for check in report["checks"] if check["result"] == "not-run"
    )
    assert "this has demo 1.0" in failures(cli("audit", image, "--require", by_index, exits=1))


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({f"{SITE}/demo/new.py": "evil"}, "demo/new.py is not as demo-2.0"),
        ({f"{SITE}/demo/.wh.new.py": ""}, "demo/new.py is not as demo-2.0"),
        (installed(version="2.0", files=NEW | {"demo/new.py": "evil"}), "is not as demo-2.0"),
        (installed(site="first"), "demo 1.0 is installed at /first"),
        ({f"{SITE}/demo/new/__init__.py": ""}, "demo/new/__init__.py in place of"),
        ({f"{SITE}/demo/__pycache__/new.cpython-312.pyc": UNCHECKED}, "stale bytecode"),
        ({"first/demo.py": ""}, "Python imports /first/demo.py"),
    ],
)
def test_a_later_layer_that_changes_it_fails(tmp_path, members, cause):
    fix = recipe(tmp_path, install(wheel(tmp_path)))
    built = build(base(tmp_path, installed(), config={"Env": ["PYTHONPATH=/first"]}), fix)["at"]
    report = cli("audit", Variant.of(built).then(members).save("later"), "--require", fix, exits=1)
    assert outcomes(report) == ["missing"]
    assert cause in failures(report)


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({f"{SITE}/demo/smuggled.py": ""}, "smuggled.py, which is not declared"),
        ({f"{SITE}/.wh.other.py": ""}, "other.py, which is not declared"),
        ({f"{SITE}/demo/new.py": "evil"}, "not those that the record gives"),
    ],
)
def test_the_patch_layer_holds_only_the_package(tmp_path, members, cause):
    image = base(tmp_path, installed() | installed("other", files={"other.py": ""}))
    built = build(image, recipe(tmp_path, install(wheel(tmp_path)), FIX))["at"]
    assert cause in failures(cli("audit", Variant.of(built).with_top(members).save("forged"), exits=1))


def test_a_record_of_another_wheel_does_not_outweigh_the_wheel(tmp_path):
    (tmp_path / "other").mkdir()
    real, other = wheel(tmp_path), wheel(tmp_path / "other", files=NEW | {"demo/new.py": "evil"})
    fix = recipe(tmp_path, install(real))
    honest = build(base(tmp_path), fix, tag="honest")
    built = build(base(tmp_path), recipe(tmp_path / "other", install(other)))
    text = files_of(built["at"]).read("/.imagepatch/record.json").decode()
    text = text.replace(pinned(other)["sha256"], pinned(real)["sha256"])
    text = text.replace(built["recipes"][0]["hash"], honest["recipes"][0]["hash"])
    forged = Variant.of(built["at"]).with_record(text.encode()).save("forged")
    report = cli("audit", forged, "--require", fix, exits=1)
    assert (outcomes(report), "is not that of the wheel" in failures(report)) == (["missing"], True)


def test_a_later_build_may_move_it_on(tmp_path):
    first = recipe(tmp_path, install(wheel(tmp_path)))
    second = recipe(tmp_path, install(wheel(tmp_path, version="3.0")), name="second")
    built = build(build(base(tmp_path, installed()), first)["at"], second, tag="second")["at"]
    assert outcomes(cli("audit", built)) == ["retired", "applied"]
    cli("audit", built, "--require", first, exits=1)


def test_large_files_are_hashed_and_the_record_stays_small(tmp_path):
    files = NEW | {"demo/big.so": bytes(LARGE)} | {f"demo/data/{number}.json": "" for number in range(300)}
    built = build(base(tmp_path), recipe(tmp_path, install(wheel(tmp_path, files=files))))["at"]
    assert files_of(built).stat("/.imagepatch/record.json").size < 2000
    assert cli("audit", built)["record"] == "passed"
    changed = Variant.of(built).then({f"{SITE}/demo/big.so": b"\1" + bytes(LARGE - 1)}).save("later")
    assert "big.so is not as" in failures(cli("audit", changed, exits=1))


def test_cyclonedx_has_the_wheel_and_its_predecessor(tmp_path):
    new, image = wheel(tmp_path), base(tmp_path, installed() | installed("other", files={}))
    built = build(image, recipe(tmp_path, install(new), FIX, {"uninstall": "other"}))["at"]
    container, library = json.loads(imagepatch("audit", built, "--format", "cyclonedx").stdout)["components"]
    assert library["purl"] == "pkg:pypi/demo@2.0"
    assert library["externalReferences"][0]["hashes"] == [
        {"alg": "SHA-256", "content": pinned(new)["sha256"]}
    ]
    assert [each["version"] for each in library["pedigree"]["ancestors"]] == ["2.0", "1.0"]
    assert {"name": "imagepatch:uninstalled", "value": "other 1.0"} in container["properties"]
