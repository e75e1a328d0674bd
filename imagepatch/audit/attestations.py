"""Test results, as the attestations beside an image claim them. No signature is checked."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import structs

from imagepatch.errors import SurroundingsError
from imagepatch.formats import (
    STATEMENT_MEDIA_TYPE,
    Attestation,
    AttestedReport,
    Check,
    RecipeReport,
    Result,
    decode_statement,
    not_run,
    static_check,
)
from imagepatch.image import DIGEST, Descriptor, Image, Reference, Repository, Source, Stores, list_referrers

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
            Attestation(digest=digest, command=report.command, created=report.created, ok=report.has_passed)
            for digest, report in self.found
        ]

    def without_passes(self, lack: str) -> "Evidence":
        return Evidence([each for each in self.found if not each.report.has_passed], self.notes, lack)


_NO_REGISTRY = Evidence(lack="attestations are kept in a registry, and the image was not read from one")


def evidence_of(stores: Stores, source: Source, image: Image) -> Evidence:
    if source.origin is None or source.not_portable:
        return _NO_REGISTRY
    repository = stores.registries.repository(source.origin)
    found, notes = [], []
    try:
        for referrer in list_referrers(repository, image.digest, STATEMENT_MEDIA_TYPE):
            try:
                if report := _report(repository, referrer, image):
                    found.append(Attested(referrer.digest, report))
            except (ValueError, LookupError, TypeError, RecursionError, msgspec.DecodeError) as error:
                notes.append(not_run(f"the attestation {referrer.digest}", f"set aside: {error}"))
    except SurroundingsError as error:
        # The one that could not be read may be a failure, so those read so far count for nothing.
        return _unavailable(error)
    return Evidence(sorted(found, key=lambda each: (each.report.created, each.digest)), notes)


def evidence_of_pulled(stores: Stores, origin: Reference | None, image: Image) -> Evidence:
    """For an image that the engine says it pulled from `origin`."""
    if origin is None:
        return _NO_REGISTRY
    try:
        source = stores.open(f"docker://{origin}", image.platform)
    except SurroundingsError as error:
        return _unavailable(error)
    is_same = source.images[0].config_digest == image.config_digest
    return evidence_of(stores, source, source.images[0]) if is_same else _NO_REGISTRY


def _unavailable(error: SurroundingsError) -> Evidence:
    return Evidence(lack=f"the attestations could not be read: {error.message}")


def _report(repository: Repository, referrer: Descriptor, image: Image) -> AttestedReport | None:
    """None for another program's statement."""
    manifest = json.loads(repository.get_manifest(referrer.digest))
    (layer,) = map(Descriptor.from_json, (dict(each) for each in manifest["layers"]))
    if not DIGEST.fullmatch(layer.digest) or not isinstance(layer.size, int):
        raise ValueError("its manifest is malformed")
    report = decode_statement(repository.get_small_blob(layer), image.digest)
    if report is None:
        return None
    if manifest["subject"]["digest"] != image.digest:
        raise ValueError("it is about another image")
    report.checks = [check for check in report.checks if check.platform in (None, image.platform)]
    return report


def attested_checks(evidence: Evidence, recipes: Sequence[RecipeReport]) -> Iterator[Check]:
    """Every attested failure, and for each fix that holds the fullest run of each kind of proof."""
    yield from evidence.notes
    disputed: set[str] = set()
    for attested in evidence.found:
        failures = [check for check in attested.report.checks if check.result is Result.FAILED]
        # A pass elsewhere does not answer a failure on the same digest.
        disputed.update(check.recipe for check in failures)
        yield from (_marked(check, attested) for check in failures)
        if not failures and not attested.report.has_passed:
            reason = attested.report.error.message if attested.report.error else "it gives no reason"
            yield static_check(f"the unsigned attestation {attested.digest} reports success", [reason])
    passed = [attested for attested in evidence.found if attested.report.has_passed]
    for recipe in recipes:
        if recipe.outcome.has_fix and recipe.name not in disputed:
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
            [_marked(c, each) for c in each.report.checks if (c.kind, c.recipe) == (kind, recipe.name)]
            for each in same
        )
        yield from max(runs, key=lambda run: sum(check.result is Result.PASSED for check in run), default=[])


def _marked(check: Check, attested: Attested) -> Check:
    origin = f"from the unsigned attestation {attested.digest[:19]}"
    detail = f"{check.detail}; {origin}" if check.detail else origin
    return structs.replace(check, detail=detail, log=None, platform=None)
