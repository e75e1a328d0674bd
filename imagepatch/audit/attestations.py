"""Test results, as the attestations beside an image claim them. No signature is checked."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from imagepatch.errors import SurroundingsError
from imagepatch.formats import (
    HOLDING,
    PREDICATE_TYPE,
    STATEMENT_MEDIA_TYPE,
    STATEMENT_TYPE,
    Attestation,
    AttestedReport,
    Check,
    RecipeReport,
    Result,
    Statement,
    not_run,
    static_check,
)
from imagepatch.image import DIGEST, Descriptor, Image, Repository

_PROOF_KINDS = ("interpreter", "probe", "smoke")


class Attested(NamedTuple):
    digest: str
    report: AttestedReport


class Evidence(NamedTuple):
    """Oldest first. `lack` says why there may be none, and `notes` are about those that were set aside."""

    found: Sequence[Attested] = ()
    notes: Sequence[Check] = ()
    lack: str = "no attestation has a result for it"

    @property
    def attestations(self) -> list[Attestation]:
        return [
            Attestation(digest=digest, command=report.command, created=report.created, ok=_passed(report))
            for digest, report in self.found
        ]

    def without_passes(self, lack: str) -> "Evidence":
        return Evidence([each for each in self.found if not _passed(each.report)], self.notes, lack)


NO_REGISTRY = Evidence(lack="attestations are kept in a registry, and the image was not read from one")


def gather(repository: Repository, image: Image) -> Evidence:
    found, notes = [], []
    try:
        for referrer in repository.referrers(image.digest, STATEMENT_MEDIA_TYPE):
            try:
                if report := _report(repository, referrer, image):
                    found.append(Attested(referrer.digest, report))
            except (ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError) as error:
                notes.append(not_run(f"the attestation {referrer.digest}", f"set aside: {error}"))
    except SurroundingsError as error:
        # The one that could not be read may be a failure, so those read so far count for nothing.
        return unavailable(error)
    return Evidence(sorted(found, key=lambda each: (each.report.created, each.digest)), notes)


def unavailable(error: SurroundingsError) -> Evidence:
    return Evidence(lack=f"the attestations could not be read: {error.message}")


def _report(repository: Repository, referrer: Descriptor, image: Image) -> AttestedReport | None:
    """None for another program's statement."""
    manifest = json.loads(repository.get_manifest(referrer.digest))
    (layer,) = map(Descriptor.from_json, (dict(each) for each in manifest["layers"]))
    if not DIGEST.fullmatch(layer.digest) or not isinstance(layer.size, int):
        raise ValueError("its manifest is malformed")
    statement = msgspec.json.decode(repository.get_small_blob(layer), type=Statement[msgspec.Raw])
    if (statement.type, statement.predicate_type) != (STATEMENT_TYPE, PREDICATE_TYPE):
        return None
    subjects = {f"sha256:{subject.digest.get('sha256')}" for subject in statement.subject}
    if manifest["subject"]["digest"] != image.digest or image.digest not in subjects:
        raise ValueError("it is about another image")
    report = msgspec.json.decode(statement.predicate, type=AttestedReport)
    report.checks = [check for check in report.checks if check.platform in (None, image.platform)]
    return report


def _passed(report: AttestedReport) -> bool:
    return (
        report.ok and not report.error and all(check.result is not Result.FAILED for check in report.checks)
    )


def attested_checks(evidence: Evidence, recipes: Sequence[RecipeReport]) -> Iterator[Check]:
    """Every attested failure, and for each fix that holds the fullest run of each kind of proof."""
    yield from evidence.notes
    for attested in evidence.found:
        failures = [check for check in attested.report.checks if check.result is Result.FAILED]
        yield from (_marked(check, attested) for check in failures)
        if not failures and not _passed(attested.report):
            reason = attested.report.error.message if attested.report.error else "it gives no reason"
            yield static_check(f"the unsigned attestation {attested.digest} reports success", [reason])
    passed = [attested for attested in evidence.found if _passed(attested.report)]
    # A pass elsewhere does not answer a failure on the same digest.
    disputed = {
        check.recipe
        for each in evidence.found
        for check in each.report.checks
        if check.result is Result.FAILED
    }
    for recipe in recipes:
        if recipe.outcome in HOLDING and recipe.name not in disputed:
            untested = Check("smoke", recipe.name, "tests", Result.NOT_RUN, evidence.lack)
            yield from list(_fullest(passed, recipe)) or [untested]


def _fullest(passed: Sequence[Attested], recipe: RecipeReport) -> Iterator[Check]:
    """Results for another recipe of the same name do not count."""
    same = [
        attested
        for attested in reversed(passed)
        if any((each.name, each.hash) == (recipe.name, recipe.hash) for each in attested.report.recipes)
    ]
    for kind in _PROOF_KINDS:
        runs = (
            [
                _marked(c, attested)
                for c in attested.report.checks
                if (c.kind, c.recipe) == (kind, recipe.name)
            ]
            for attested in same
        )
        yield from max(runs, key=lambda run: sum(check.result is Result.PASSED for check in run), default=[])


def _marked(check: Check, attested: Attested) -> Check:
    origin = f"from the unsigned attestation {attested.digest[:19]}"
    detail = f"{check.detail}; {origin}" if check.detail else origin
    return structs.replace(check, detail=detail, log=None, platform=None)
