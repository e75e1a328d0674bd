"""`audit --from`."""

import json
from collections import Counter

import pytest

from tests.audit.deployment import KINDS, refusing_host, write_fleet
from tests.audit.variants import BUGGY, FIXED, PRICES, PYTHON, outcomes, shop
from tests.support.images import write_index
from tests.support.programs import imagepatch, report_of

pytestmark = pytest.mark.slow


def test_forty_services_over_ten_images(built, registry, tmp_path):
    def blobs_fetched(since):
        return Counter(
            r.path for r in registry.requests()[since:] if r.method == "GET" and "/blobs/" in r.path
        )

    with refusing_host() as dead:
        compose = write_fleet(
            tmp_path, registry, dead, built.base, built.recipe, {PRICES: BUGGY}, {PRICES: FIXED}
        )
        words = ["audit", "--from", compose, "--require", built.recipe]
        start = len(registry.requests())
        report = report_of(*words, exits=1)
        cold, start = blobs_fetched(start), len(registry.requests())
        table = imagepatch(*words, exits=1).stdout

    assert [row["services"] for row in report["images"]] == [[f"{k}-{n}" for n in range(4)] for k in KINDS]
    found = [
        (row["ok"], outcomes(row).get("fix"), row["record"], row["unreadable"]) for row in report["images"]
    ]
    assert found == [
        (False, "missing", None, False),
        (False, "missing", "failed", False),
        (True, "present", None, False),
        (False, None, None, True),
        *[(True, "present", "passed", False)] * 6,
    ]
    assert dead in report["images"][3]["error"]["message"]
    layers = {f"/blobs/{digest}" for digest in layer_digests(built.patched.layout)}
    assert {count for path, count in cold.items() if path.endswith(tuple(layers))} == {1}
    assert not blobs_fetched(start)
    cells = {line.split()[0]: line.split()[2:] for line in table.splitlines() if line}
    assert cells["lacking-3"] == ["missing", "-", "-", "failed"]
    assert cells["overwritten-0"] == ["missing", "broken", "-", "failed"]
    assert cells["sed-1"] == ["present", "-", "not-run", "ok"]
    assert cells["unreachable-2"] == ["?", "?", "?", "unreadable"]
    assert cells["good5-3"] == ["present", "intact", "not-run", "ok"]


def layer_digests(layout):
    return [
        f"sha256:{path.name}" for path in layout.glob("blobs/*/*") if path.read_bytes()[:2] == b"\x1f\x8b"
    ]


def test_services_that_cannot_be_read_fail_unless_skipped_and_files_are_told_apart(built, tmp_path):
    others = {"local": {"build": "."}, "typo": {"image": "Not An Image"}}
    (tmp_path / "a.yaml").write_text(json.dumps({"services": {"web": {"image": built.location}, **others}}))
    (tmp_path / "b.yaml").write_text(json.dumps({"services": {"web": {"image": built.base}}}))
    words = ["audit", "--from=a.yaml", "--from=b.yaml", "--require", built.recipe]
    rows = report_of(*words, exits=1, cwd=tmp_path)["images"]
    assert [(*row["services"], row["ok"]) for row in rows] == [
        ("a.yaml:web", True),
        ("local", False),
        ("typo", False),
        ("b.yaml:web", False),
    ]
    assert "--skip" in rows[1]["error"]["hint"]
    report = report_of(*words, "--skip=local", "--skip=t*", "--skip=b.yaml:*", cwd=tmp_path)
    assert report["skipped"] == ["local", "typo", "b.yaml:web"]
    assert "nothing to audit" in report_of(*words, "--skip=*", exits=2, cwd=tmp_path)["error"]["message"]


def compose(path, **services):
    path.write_text(json.dumps({"services": services}))
    return f"--from={path}"


def test_a_service_with_only_build_is_not_run_and_fails_only_a_requirement(built, tmp_path):
    fleet = compose(tmp_path / "c.yaml", web={"image": built.location}, local={"build": "."})
    for flags, code in (([], 0), (["--require", built.recipe], 1)):
        web, local = report_of("audit", fleet, *flags, exits=code)["images"]
        assert web["ok"]
        assert [local[key] for key in ("ok", "not_run", "unreadable")] == [False, True, False]
        assert [check["result"] for check in local["checks"]] == ["not-run"]
    assert ["local", "-", *["not-run"] * 4] in map(str.split, imagepatch("audit", fleet).stdout.splitlines())
    assert "**not-run**: not audited" in imagepatch("audit", fleet, "--format=markdown").stdout
    assert "nothing to audit" in report_of("audit", fleet, "--skip=web", exits=2)["error"]["message"]


def test_a_file_laid_over_another_adds_no_empty_row(built, tmp_path):
    main = compose(tmp_path / "c.yaml", web={"image": built.location})
    over = compose(tmp_path / "prod.yaml", web={"ipc": "host"}, lone={"ipc": "host"})
    (tmp_path / "service.yaml").write_text("{apiVersion: v1, kind: Service}")
    rows = report_of("audit", main, over, "--from", tmp_path / "service.yaml")["images"]
    assert [(*row["services"], row["not_run"]) for row in rows] == [("web", False), ("lone", True)]


def test_each_service_is_read_for_its_own_platform(built, tmp_path):
    layers = {"linux/amd64": [PYTHON, shop(FIXED)], "linux/arm64": [PYTHON, shop(BUGGY)]}
    image = {"image": write_index(tmp_path / "both", layers)}
    fleet = compose(tmp_path / "c.yaml", x86=image, arm=image | {"platform": "linux/arm64"})
    rows = report_of("audit", fleet, "--require", built.recipe, exits=1)["images"]
    assert [(*row["services"], outcomes(row)["fix"]) for row in rows] == [
        ("x86", "present"),
        ("arm", "missing"),
    ]
