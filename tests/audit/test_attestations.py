"""`--attest`, and what an audit makes of attestations, in a real registry."""

import base64
import json
from collections import defaultdict

import pytest

from imagepatch.audit.attestations import Attested, Evidence
from imagepatch.audit.examination import add_test_results
from imagepatch.audit.served_files import ServedFiles
from imagepatch.formats.audit_report import AuditRow
from imagepatch.formats.in_toto import PREDICATE_TYPE, STATEMENT_MEDIA_TYPE, AttestedReport
from imagepatch.formats.outcomes import Outcome
from imagepatch.formats.report import Check, EditReport, RecipeReport, Result
from imagepatch.image import attach
from imagepatch.image.model import OCI_INDEX
from imagepatch.image.stores.all_stores import Stores
from imagepatch.python_env.launch import Launch
from imagepatch.support.progress import SILENT
from tests.audit.deployment import refusing_host
from tests.audit.variants import PRICES, PYTHON, details, outcomes, shop
from tests.proof.shop import PROBE, package, write_recipe
from tests.support.bases import build
from tests.support.fault_proxy import Answer, fault_proxy
from tests.support.images import digest_of, write_index, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer

pytestmark = pytest.mark.slow


def attested(registry, built):
    """A patched image's pinned reference."""
    flags = ["-t", f"{registry.repository()}:candidate", "--push", "--attest"]
    return build(built.recipe, built.base, *flags)["image"]["pinned"][0]


def statements(reference):
    """As crane finds them, by the manifest's digest."""
    name, _, digest = reference.partition("@")
    repository = name.rpartition(":")[0]
    found = {}
    for entry in json.loads(run("crane", "manifest", f"{repository}:{digest.replace(':', '-')}"))[
        "manifests"
    ]:
        manifest = json.loads(run("crane", "manifest", f"{repository}@{entry['digest']}"))
        assert (manifest["subject"]["digest"], manifest["artifactType"]) == (digest, STATEMENT_MEDIA_TYPE)
        found[entry["digest"]] = json.loads(
            run("crane", "blob", f"{repository}@{manifest['layers'][0]['digest']}")
        )
    return found


def proofs(row):
    return {(check["kind"], check["result"]) for check in row["checks"] if check["kind"] != "static"}


def test_build_verify_promote_and_audit(engine, registry, tmp_path):
    base = registry.push(write_layout(tmp_path / "base", [python_layer(), package(SITE_PACKAGES)]))
    recipe = write_recipe(tmp_path, probes=[PROBE])
    staging, production = registry.repository("staging"), registry.repository("production")
    candidate = build(recipe, base, "-t", f"{staging}:candidate", "--push", "--attest")["image"]
    (before,) = report_of("audit", f"{staging}:candidate")["images"]
    assert {result for _, result in proofs(before)} == {"not-run"}
    assert [each["command"] for each in before["attestations"]] == ["build"]

    start = len(registry.requests())
    report_of(
        "verify", candidate["pinned"][0], "-r", recipe, "-t", f"{production}:live", "--push", "--attest"
    )
    puts = [each.path for each in registry.requests()[start:] if each.method == "PUT"]
    assert puts[-1].endswith("/manifests/live")
    assert run("crane", "digest", f"{production}:live").strip() == candidate["digest"]
    (statement,) = statements(f"{production}:live@{candidate['digest']}").values()
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"] == [{"name": production, "digest": {"sha256": candidate["digest"][7:]}}]

    (after,) = report_of("audit", f"{production}:live", "--require", recipe)["images"]
    assert (after["image"]["digest"], outcomes(after)) == (candidate["digest"], {"fix": "present"})
    assert proofs(after) == {("interpreter", "passed"), ("probe", "passed"), ("smoke", "not-run")}
    assert all("unsigned" in check["detail"] for check in after["checks"] if check["kind"] != "static")
    assert "no signature was checked" in imagepatch("audit", f"{production}:live").stdout


def test_only_a_passing_statement_about_this_image_and_recipe_shows_a_pass(built, registry):
    (honest,) = statements(attested(registry, built)).values()
    probe = {"kind": "probe", "recipe": "fix", "name": "adds", "result": "passed"}

    def saying(**keys):
        return honest | {"predicate": honest["predicate"] | {"checks": [probe]} | keys}

    cases = {
        "passed": [saying(), saying(checks=[probe | {"result": "not-run"}], created="9999")],
        "failed": [saying(checks=[probe | {"result": "failed"}]), saying(created="9999")],
        "not-ok": [saying(ok=False)],
        "foreign": [saying() | {"subject": [{"digest": {"sha256": "0" * 64}}]}],
        "other-recipe": [saying(recipes=[{"name": "fix", "outcome": "applied", "hash": "sha256:0"}])],
        "other-platform": [saying(checks=[probe | {"platform": "linux/arm64"}])],
        "other-program": [saying() | {"predicateType": "https://example.com/other"}],
        "garbage": [[], saying(checks=7)],
    }
    references = [registry.push(built.location) for _ in cases]
    with Stores(SILENT) as stores:
        for reference, payloads in zip(references, cases.values(), strict=True):
            source = stores.open(f"docker://{reference}")
            for payload in payloads:
                repository = stores.registries.repository(source.origin)
                content = json.dumps(payload).encode()
                attach(repository, source.images[0].descriptor, STATEMENT_MEDIA_TYPE, content, {})
    rows = dict(zip(cases, report_of("audit", *references, exits=1)["images"], strict=True))

    assert proofs(rows.pop("passed")) == {("probe", "passed")}
    assert [name for name, row in rows.items() if not row["ok"]] == ["failed", "not-ok"]
    assert proofs(rows.pop("failed")) == {("probe", "failed")}
    assert all(proofs(row) == {("smoke", "not-run")} for row in rows.values())
    assert "about another image" in details(rows["foreign"], "not-run")
    assert details(rows["garbage"], "not-run").count("set aside") == 2


def test_verify_attests_in_place_and_only_the_platform_that_it_checked(built, registry, tmp_path):
    base = write_index(tmp_path / "both", dict.fromkeys(("linux/amd64", "linux/arm64"), (PYTHON, shop())))
    name = f"{registry.repository()}:both"
    build(built.recipe, base, "--platform=all", "-t", name, "--push")
    report_of("verify", name, "-r", built.recipe, "--verify=static", "--attest")
    rows = report_of("audit", name, "--platform=all")["images"]
    assert {row["platform"]: len(row["attestations"]) for row in rows} == {"linux/amd64": 1, "linux/arm64": 0}


def test_attestations_go_through_the_referrers_api_where_there_is_one(built, registry):
    """This registry has none, so a proxy answers for it from the manifests that it saw pushed."""
    referrers = defaultdict(list)

    def with_api(call, forward):
        _, is_listing, digest = call.path.partition("?")[0].partition("/referrers/")
        if is_listing:
            index = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": referrers[digest]}
            return Answer(200, {"Content-Type": OCI_INDEX}, json.dumps(index).encode())
        answer = forward(call)
        if (
            call.method == "PUT"
            and "/manifests/" in call.path
            and "subject" in (pushed := json.loads(call.body))
        ):
            subject = answer.headers["OCI-Subject"] = pushed["subject"]["digest"]
            kinds = {key: pushed[key] for key in ("mediaType", "artifactType")}
            referrers[subject].append(kinds | {"digest": digest_of(call.body), "size": len(call.body)})
        return answer

    repository = registry.repository()
    with fault_proxy(registry) as proxy:
        proxy.fault = with_api
        name = f"{repository.replace(registry.host, proxy.host)}:candidate"
        image = build(built.recipe, built.base, "-t", name, "--push", "--attest")["image"]
        report_of("verify", name, "-r", built.recipe, "--verify=static", "--attest")
        (row,) = report_of("audit", name)["images"]
    assert registry.tags(repository) == ["candidate"]
    assert sorted(each["command"] for each in row["attestations"]) == ["build", "verify"]
    assert {each["digest"] for each in row["attestations"]} == {
        e["digest"] for e in referrers[image["digest"]]
    }


def test_a_container_with_other_bytes_for_a_fix_does_not_get_its_images_passes(built):
    recipe = RecipeReport(
        name="fix", outcome=Outcome.PRESENT, edits=[EditReport(file=f"/{PRICES}", outcome=Outcome.PRESENT)]
    )
    report = AttestedReport(ok=True, recipes=[recipe], checks=[Check("probe", "fix", "adds", Result.PASSED)])
    with Stores(SILENT) as stores:
        tested, same, mounted = (
            stores.files(source, source.images[0])
            for source in map(stores.open, (built.location, built.location, built.base))
        )
        for files, result in ((same, Result.PASSED), (mounted, Result.NOT_RUN)):
            row = AuditRow(recipes=[recipe])
            add_test_results(
                row, Evidence([Attested("sha256:0", report)]), ServedFiles(files, Launch(), tested)
            )
            assert [check.result for check in row.checks] == [result]


def test_attest_needs_a_registry_and_a_pass(built, registry):
    assert "--push" in build(built.recipe, built.base, "--attest", exits=2)["error"]["message"]
    flags = ["-r", built.recipe, "--verify=static", "--attest"]
    assert "needs a registry" in report_of("verify", built.location, *flags, exits=2)["error"]["message"]
    repository = registry.repository()
    report_of("verify", registry.push(built.base, repository), *flags, exits=1)
    assert registry.tags(repository) == ["base"]


def test_cosign_signs_the_attestation_with_a_local_key(built, registry, tmp_path):
    """The commands of docs/reference/audit.md. A proxy that refuses everything keeps outside services out."""
    image = attested(registry, built)
    ((digest, statement),) = statements(image).items()
    (row,) = report_of("audit", image)["images"]
    assert [each["digest"] for each in row["attestations"]] == [digest]
    (tmp_path / "report.json").write_text(json.dumps(statement["predicate"]))
    with refusing_host() as dead:
        env = {"HOME": str(tmp_path), "COSIGN_PASSWORD": "", "HTTPS_PROXY": dead, "HTTP_PROXY": dead}

        def cosign(*words):
            return run("cosign", *words, cwd=tmp_path, env=env)

        signing = ["--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false", "--yes"]
        checking = ["--insecure-ignore-tlog", f"--type={PREDICATE_TYPE}"]
        cosign("generate-key-pair")
        cosign("generate-key-pair", "--output-key-prefix=other")
        cosign("attest", *signing, f"--type={PREDICATE_TYPE}", "--predicate=report.json", image)
        envelope = json.loads(cosign("verify-attestation", "--key=cosign.pub", *checking, image))
        with pytest.raises(AssertionError, match="signature"):
            cosign("verify-attestation", "--key=other.pub", *checking, image)
    signed = json.loads(base64.b64decode(envelope["payload"]))
    assert (signed["predicate"], signed["subject"][0]["digest"]) == (
        statement["predicate"],
        statement["subject"][0]["digest"],
    )
    (row,) = report_of("audit", image)["images"]
    assert [(each["digest"], each["signed"]) for each in row["attestations"]] == [(digest, False)]
