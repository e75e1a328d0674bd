"""From deployment files to patched images and back, judged by crane, git and Compose."""

import resource
from functools import partial
from xml.etree import ElementTree

import pytest

from tests.fleet.judges import compose_images, deployment, rendered_images
from tests.packages.rig import install, wheel
from tests.rollout.conftest import BROKEN, digest, layer_count, outcomes, package, row
from tests.support.images import SITE, layer, write_index
from tests.support.programs import IMAGEPATCH, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer

FIXED = "VALUE = 2\n"
REDIS = {"usr/local/bin/redis-server": "\x7fELF"}


def test_each_image_gets_the_recipes_that_apply_and_a_second_run_changes_nothing(site):
    both = site.push("a/server:v1", package("alpha") | package("beta"))
    other, redis = site.push("b/server:v1", package("alpha")), site.push("redis:7", REDIS)
    site.recipe("alpha", image=f"example.invalid/one@{digest(both)}")
    site.recipe("beta", image=f"example.invalid/two@{digest(other)}", requires={"beta": ">=1"})
    site.recipe("gamma", python="/opt/venv/bin/python")
    site.deploy(chat=both, batch=f"{both.removesuffix(':v1')}@{digest(both)}", embed=other, cache=redis)

    report, images = site.rollout(), site.images
    assert [each["services"] for each in report["images"]] == [["chat", "batch"], ["embed"], ["cache"]]
    assert [each["action"] for each in report["images"]] == ["update", "update", "leave"]
    assert outcomes(report, "embed") == {"alpha": "applied", "beta": "skipped", "gamma": "skipped"}
    assert (report["unneeded"], report["files"], report["written"]) == (["gamma"], ["compose.yaml"], True)
    assert (images["batch"], images["cache"]) == (images["chat"], redis)
    assert site.code(images["chat"], "beta") == site.code(images["embed"], "alpha") == FIXED
    assert images["chat"].rsplit(":", 2)[0] != images["embed"].rsplit(":", 2)[0]
    for name, _, pin in (images[service].partition("@") for service in ("chat", "embed")):
        assert name.startswith(site.prefix + "/")
        assert digest(name) == pin

    # Nor does deleting a recipe that shaped no image.
    (site.folder / "fixes/gamma.yaml").unlink()
    seen = len(site.registry.requests())
    again = site.rollout()
    assert [each["action"] for each in again["images"]] == ["keep", "keep", "leave"]
    assert (site.images, again["diff"], again["written"]) == (images, "", False)
    assert {each.method for each in site.registry.requests()[seen:]} <= {"GET", "HEAD"}


@pytest.mark.slow
def test_the_printed_diff_is_what_write_does_and_every_other_byte_stays(site):
    base = site.push("server:v1", package("alpha"))
    site.recipe("alpha")
    before = f"# {base} \r\nservices:\r\n  a: &a \r\n    image: '{base}'  # why\r\n\r\n  b: *a".encode()
    site.file.write_bytes(before)
    run("bash", "-c", '"$@" > out', "-", *IMAGEPATCH, *site.arguments("rollout"), cwd=site.folder)
    assert site.file.read_bytes() == before
    run("git", "apply", "out", cwd=site.folder)
    applied = site.file.read_bytes()

    site.file.write_bytes(before)
    site.file.chmod(0o640)
    new = site.rollout()["images"][0]["deploy"]
    assert site.file.read_bytes() == applied == before.replace(f"'{base}'".encode(), f"'{new}'".encode())
    assert site.file.stat().st_mode & 0o777 == 0o640
    assert compose_images() == {"a": new, "b": new}


def test_a_variable_is_changed_where_it_is_set_and_no_secret_is_shown(site, monkeypatch):
    base = site.push("server:v1", package("alpha"))
    site.recipe("alpha")
    site.deploy(web="${FROM_FILE}", job="${FROM_SHELL}")
    (site.folder / ".env").write_text(f"HF_TOKEN=hf_private\nFROM_FILE={base}\nPORT=1\n")
    monkeypatch.setenv("FROM_SHELL", base)
    report = site.rollout()
    new = row(report, "web")["deploy"]
    assert compose_images() == {"web": new, "job": base}
    assert "hf_private" not in str(report)
    assert (report["complete"], row(report, "job")["checks"][-1]["name"]) == (False, "job gets its fixes")
    run("git", "apply", "--unidiff-zero", "--reverse", input=report["diff"])
    assert compose_images()["web"] == base
    (line,) = (each for each in site.shown("rollout").splitlines() if each.startswith("not changed: job: "))
    assert "FROM_SHELL" in line
    assert new in line


@pytest.mark.slow
def test_a_kustomization_gets_the_digest_in_its_images_entry(site):
    base = site.push("server:v1", package("alpha"))
    site.recipe("alpha")
    (site.folder / "web.yaml").write_text(deployment("web", main="server"))
    site.file = site.folder / "kustomization.yaml"
    entry = f"- name: server\n  newName: {base.removesuffix(':v1')}\n  newTag: v1\n"
    site.file.write_text(f"resources: [web.yaml]\nimages:\n{entry}")
    assert site.rollout()["files"] == ["kustomization.yaml"]
    assert site.code(rendered_images("kustomize", "build")["web"], "alpha") == FIXED
    assert site.rollout()["diff"] == ""


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ({"volumes": [f"./src:/{SITE}/alpha"]}, "the mount at"),
        ({"environment": {"PYTHONPATH": "/opt/copy"}}, "/opt/copy/alpha/core.py"),
    ],
)
def test_a_service_that_would_not_run_the_fix_stops_it(site, start, cause):
    copy = {"opt/copy/alpha/__init__.py": "", "opt/copy/alpha/core.py": BROKEN}
    base = site.push("server:v1", package("alpha") | copy)
    site.recipe("alpha")
    harmless = {"image": base, "volumes": ["./models:/models"], "environment": {"PORT": "1"}}
    site.deploy(fine=harmless, hidden={"image": base, **start})
    refusal = site.refused()
    assert (cause in refusal, "as started for hidden" in refusal, "started for fine" in refusal) == (
        True,
        True,
        False,
    )
    site.deploy(fine=harmless, installs={"image": base, "command": "sh -c 'pip install -U alpha; serve'"})
    assert "pip install" in row(site.rollout(), "installs")["warnings"][0]


def test_drift_anywhere_stops_everything_even_beside_an_unreachable_image(site):
    good, drifted = (
        site.push("good:v1", package("alpha")),
        site.push("new:v1", package("alpha", code="X = 0\n")),
    )
    site.recipe("alpha")
    site.deploy(good=good, drifted=drifted, gone=f"{site.home}/gone:v1")
    assert "drifted: " in site.refused()
    assert "gone:v1" in site.refused("--skip", "drifted", exits=3)
    assert site.plan("--skip", "drifted", exits=3)["unneeded"] == []
    assert site.rollout("--skip", "drifted", "--skip", "gone")["skipped"] == ["drifted", "gone"]
    assert site.images["drifted"] == drifted != site.images["good"] != good


def test_a_service_whose_image_is_not_known_stops_it(site):
    site.recipe("alpha")
    site.deploy(good=site.push("good:v1", package("alpha")), unknown="${UNSET_IMAGE}")
    assert "its image is not known" in site.refused()
    report = site.rollout("--skip", "unknown")
    assert (report["written"], report["complete"]) == (True, True)


def test_what_compose_builds_is_reported_and_holds_up_no_other(site):
    site.recipe("alpha")
    named = {"build": ".", "image": f"{site.home}/local"}
    site.deploy(good=site.push("good:v1", package("alpha")), app={"build": "."}, named=named)
    assert site.shown("plan").endswith("INCOMPLETE: app, named must be changed by hand.\n")
    report = site.rollout()
    assert (report["complete"], list(report["instructions"])) == (False, ["app", "named"])
    assert [each["result"] for each in row(report, "app")["checks"]] == ["not-run"]
    assert site.code(site.images["good"], "alpha") == FIXED


def test_a_new_file_goes_only_where_its_package_is(site):
    site.recipe("extra", edits=[{"file": "alpha/extra.py", "write": FIXED}])
    site.deploy(a=site.push("a:v1", package("alpha")), b=site.push("b:v1", package("beta")))
    assert [each["action"] for each in site.plan()["images"]] == ["update", "leave"]
    site.recipe("extra", edits=[{"file": "alpha/extra.py", "write": FIXED}], requires={"beta": ">=1"})
    assert [each["action"] for each in site.plan()["images"]] == ["leave", "update"]


@pytest.mark.slow
def test_an_audit_agrees_on_where_an_addition_belongs(site):
    def audit(exits):
        return report_of("audit", "--from", site.file, "--require", site.folder / "fixes", exits=exits)

    site.recipe("file", edits=[{"file": "alpha/extra.py", "write": FIXED}])
    site.recipe("variable", edits=[], env={"FAST": "0"})
    images = {"a": package("alpha") | package("demo", "0.1"), "b": package("beta"), "cache": REDIS}
    site.deploy(**{name: site.push(f"{name}:v1", layer) for name, layer in images.items()})
    audit(exits=1)
    assert [each["action"] for each in site.rollout()["images"]] == ["update", "update", "leave"]
    assert outcomes(audit(exits=0), "cache") == {"file": "inapplicable", "variable": "inapplicable"}

    # Nothing says if `b` needs this package.
    site.recipe("newer", edits=[install(wheel(site.folder / "fixes"))])
    doubt = "the image has no demo, and no `requires` says"
    assert doubt in site.refused("--skip", "a")
    assert doubt in row(audit(exits=1), "b")["error"]["message"]
    for way_on in ({"requires": {"demo": ">=0"}}, {"fixed_when": {"package": "beta", "version": ">=1"}}):
        site.recipe("newer", edits=[install(wheel(site.folder / "fixes"))], **way_on)
        assert site.rollout("--skip", "a")["diff"] == ""
        assert row(audit(exits=1), "b")["ok"]


def test_what_a_chart_may_add_holds_up_no_image_that_is_set(site):
    site.recipe("alpha")
    site.file = site.folder / "values.yaml"
    site.file.write_text(f"worker: {{image: '{site.push('a:v1', package('alpha'))}'}}")
    report = site.rollout()
    assert (report["written"], list(report["instructions"])) == (True, ["values/others"])
    report = site.rollout("--skip", "*/others")
    assert report["complete"]
    assert "may run other images" in row(report, "values")["warnings"][0]


def test_a_version_outside_requires_is_left_out_only_if_it_lacks_the_fault(site):
    site.recipe("alpha", requires={"alpha": "<2"})
    site.deploy(web=site.push("server:v2", package("alpha", "2.0")))
    assert "core.py:1 needs the edit" in site.refused()
    site.deploy(web=site.push("server:v3", package("alpha", "3.0", "X = 0\n")))
    assert row(site.rollout(), "web")["action"] == "leave"


def test_a_package_in_an_image_without_the_recipes_python_is_no_excuse(site):
    site.recipe("alpha", python="/opt/venv/bin/python")
    site.deploy(web=site.push("server:v1", package("alpha")))
    assert "has no such interpreter" in site.refused()


@pytest.mark.slow
def test_every_platform_of_an_index_is_patched_unless_one_is_named(site):
    base = site.push("server:v1", amd64=package("alpha", code=FIXED), arm64=package("alpha"))
    recipe = site.recipe("alpha")
    site.deploy(web=base)
    assert row(site.plan("--platform", "linux/amd64"), "web")["action"] == "leave"
    site.rollout()
    patched = site.images["web"]
    assert [site.code(patched, "alpha", f"linux/{each}") for each in ("amd64", "arm64")] == [FIXED, FIXED]
    assert row(site.rollout(), "web")["action"] == "keep"

    recipe.unlink()
    site.rollout()
    assert site.images["web"] == f"{base}@{digest(base)}"

    # With the tag gone elsewhere, the base's index is put together again.
    site.push("server:v1", REDIS)
    site.deploy(web=patched)
    site.rollout()
    assert site.images["web"].startswith(site.prefix)
    assert [site.code(site.images["web"], "alpha", f"linux/{each}") for each in ("amd64", "arm64")] == [
        FIXED,
        BROKEN,
    ]


@pytest.mark.slow
def test_windows_images_in_an_index_are_passed_over(site):
    layout = site.folder / "layout"
    systems = {"linux/amd64": [package("alpha")], "windows/amd64": [REDIS], "linux/arm64": [package("alpha")]}
    site.deploy(web=site.registry.push(write_index(layout, systems), f"{site.home}/server"))
    assert row(site.rollout(), "web")["action"] == "leave"
    site.recipe("alpha")
    site.rollout()
    assert site.code(site.images["web"], "alpha", "linux/arm64") == FIXED
    assert site.rollout()["diff"] == ""


def test_plan_shows_the_same_table_and_touches_nothing(site):
    site.recipe("alpha")
    site.recipe("beta", fixed_when={"package": "beta", "version": ">=2"})
    site.deploy(web=site.push("server:v1", package("alpha") | package("beta", "2.0")))
    before, seen = site.file.read_bytes(), len(site.registry.requests())
    planned = site.shown("plan", "--junit", "plan.xml")
    assert {each.method for each in site.registry.requests()[seen:]} <= {"GET", "HEAD"}
    assert site.file.read_bytes() == before
    table = planned[planned.index("services  ") :]
    assert table.splitlines()[1].split()[2:] == ["applied", "retired", "update"]
    assert table.endswith("needed by no service: beta\n")
    assert "+VALUE = 2" in planned
    assert table in site.shown("rollout")
    suites = ElementTree.parse(site.folder / "plan.xml").getroot()
    assert [suite.get("name") for suite in suites] == ["web: alpha", "web: beta"]


@pytest.mark.slow
def test_no_file_is_written_unless_all_are(site):
    base = site.push("server:v1", package("alpha"))
    site.recipe("alpha")
    site.deploy(web=base)
    second = site.folder / "second.yaml"
    second.write_text(f"services: {{job: {{image: '{base}'}}}}\n#{'x' * 300_000}\n")
    before = site.file.read_bytes(), second.read_bytes(), sorted(site.folder.iterdir())
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (200_000, 200_000))
    report = report_of(*site.arguments("rollout", "--write", "--from", second), exits=3, preexec_fn=limit)
    assert "cannot write" in report["error"]["message"]
    assert (site.file.read_bytes(), second.read_bytes(), sorted(site.folder.iterdir())) == before
    assert len(site.rollout("--from", second)["files"]) == 2
    assert site.images["web"] in second.read_text()


@pytest.mark.parametrize("prefix", ["localhost/x:tag", "localhost/UPPER", ""])
def test_a_wrong_prefix_is_refused(site, prefix):
    site.recipe("alpha")
    site.deploy(web=f"{site.home}/server:v1")
    site.prefix = prefix
    assert "--to takes REGISTRY/PREFIX" in site.refused(exits=2)


def test_a_failed_proof_of_one_image_publishes_none(site, engine):
    def base(name):
        return site.push(f"{name}:v1", python_layer(), layer({f"{SITE_PACKAGES}/{name}/core.py": BROKEN}))

    def probe(name, value):
        return [{"name": "value", "code": f"from {name}.core import VALUE\nassert VALUE == {value}"}]

    site.recipe("alpha", probes=probe("alpha", 2))
    site.recipe("beta", probes=probe("beta", 3))
    site.recipe("gamma", probes=[{"name": "needs a GPU", "code": "pass", "gpu": True}])
    site.deploy(first=base("alpha"), second=base("beta"))
    assert "beta: the probe check failed" in site.refused("--verify", "all")

    site.recipe("beta", probes=probe("beta", 2))
    report = site.rollout("--verify", "all", "--must-run", "--attest")
    for service in ("first", "second"):
        passed = {check["kind"] for check in row(report, service)["checks"] if check["result"] == "passed"}
        assert passed == {"static", "interpreter", "probe", "ran"}
        assert layer_count(site.images[service]) == 3
    audit = report_of("audit", "--from", site.file, "--require", site.folder / "fixes")
    assert [len(each["attestations"]) for each in audit["images"]] == [1, 1]


def test_a_plan_tells_what_a_rollout_would_leave_to_be_done_by_hand(site, monkeypatch):
    site.recipe("alpha")
    monkeypatch.setenv("IMAGE", image := site.push("a:v1", package("alpha")))
    site.deploy(shell="${IMAGE}", plain=image)
    for report in (site.plan(), site.rollout()):
        assert (report["complete"], list(report["instructions"])) == (False, ["shell"])
        assert "IMAGE=" in report["instructions"]["shell"]

    # The next rollout will keep the prefix, and so this variable.
    monkeypatch.setenv("PREFIX", site.prefix)
    site.deploy(web=site.images["plain"].replace(site.prefix, "${PREFIX}"))
    site.recipe("alpha", new="VALUE = 3")
    for report in (site.plan(), site.rollout()):
        assert (report["complete"], row(report, "web")["action"]) == (True, "update")
