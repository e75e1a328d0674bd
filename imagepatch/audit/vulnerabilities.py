"""Which vulnerabilities are fixed. Saying so silences a scanner, so any doubt says no."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.utils import canonicalize_name

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.formats import (
    AuditRow,
    Identity,
    Outcome,
    RecipeReport,
    RecordedRecipe,
    Result,
    Vulnerability,
)
from imagepatch.image import Image, Source
from imagepatch.plan import MATCHING, form_for, recorded_steps, try_steps
from imagepatch.python_env import (
    Distribution,
    Found,
    Missing,
    find_named,
    is_folder,
    listed_files,
    metadata_in,
    site_folders,
)
from imagepatch.recipe import Recipe
from imagepatch.support import digest_at, read_if_file, real_path

_NO_DOUBTS = ("the safety net", "the attestation")
"""Checks that say nothing of whether a fix is in place."""


class Fix(NamedTuple):
    report: RecipeReport
    ids: Sequence[str]
    files: Sequence[str]
    python: str | None
    entry: RecordedRecipe | None = None
    """Where only the record speaks for it."""


def vulnerabilities_of(
    row: AuditRow,
    served: ServedFiles,
    required: Sequence[Recipe],
    recorded: Sequence[tuple[RecipeReport, RecordedRecipe]],
) -> list[Vulnerability]:
    """Every recipe that names one must hold."""
    reports = {report.name: report for report in row.recipes}
    fixes = [
        Fix(reports[each.name], each.fixes, _edited_files(each, reports[each.name], served), each.python)
        for each in required
        if each.fixes and reports[each.name].outcome is not Outcome.INAPPLICABLE
    ]
    replaced = {each.name for each in required if each.fixes}
    fixes += (
        Fix(
            report,
            entry.fixes,
            [*(file.file for file in entry.files), *_metadata(report)],
            entry.python,
            entry,
        )
        for report, entry in recorded
        if entry.fixes and entry.name not in replaced
    )
    found: dict[str, Vulnerability] = {}
    for fix in fixes:
        doubt = next(_doubts(fix, row, served), "")
        packages = (
            [] if doubt else [each for owner in _owners(fix, served) for each in _spellings(owner, served)]
        )
        for name in fix.ids:
            stated = found.setdefault(name, Vulnerability(name, "fixed"))
            stated.recipes.append(fix.report.name)
            stated.packages = list(dict.fromkeys([*stated.packages, *packages]))
            if doubt and stated.status != "affected":
                stated.status = "affected" if fix.report.outcome is Outcome.MISSING else "under_investigation"
                stated.detail = f"{fix.report.name}: {doubt}"
    for stated in (each for each in found.values() if each.status == "fixed" and not each.packages):
        # Without a package, the statement would silence it in every package of the image.
        stated.status, stated.detail = "under_investigation", "the fix edits no package that a scanner knows"
    return list(found.values())


def identity_of(source: Source, image: Image) -> Identity:
    name = re.split("[:@]", posixpath.basename(source.repository or source.reference.partition(":")[2]))[0]
    digest = source.digest_of(image) or image.config_digest
    return Identity(
        name.lower() or "image", digest, source.digest if source.index else None, source.architectures
    )


def _metadata(report: RecipeReport) -> list[str]:
    return [edit.file for edit in report.edits if edit.change and edit.change.after]


def _edited_files(recipe: Recipe, report: RecipeReport, served: ServedFiles) -> list[str]:
    try:
        named = form_for(recipe, served.environment(recipe.python)).edited_files
    except UsageError:  # The image lacks its `python`, which its outcome says.
        return []
    return [*named, *(edit.file for edit in report.edits)]  # What a glob found is only in the report.


def _doubts(fix: Fix, row: AuditRow, served: ServedFiles) -> Iterator[str]:
    report = fix.report
    is_retired = report.outcome is Outcome.RETIRED and not fix.entry
    if report.outcome not in (Outcome.APPLIED, Outcome.PRESENT) and not is_retired:
        yield ": ".join(filter(None, (report.outcome, report.detail)))
    for check in (check for check in row.checks if check.recipe in ("", report.name)):
        is_open = check.result is Result.NOT_RUN and check.kind == "static"
        if is_open and check.name.startswith("layer "):
            if fix.entry and not _is_shown_by_files(fix.entry, served):
                yield f"only the record shows the fix, and {check.detail}"
        elif check.result is Result.FAILED or (is_open and not check.name.startswith(_NO_DOUBTS)):
            yield f"{check.result}, that {check.name}: {check.detail}"
    for owner, paths in _owners(fix, served).items():
        for path in filter(served.is_replaced, paths.values()):
            yield f"the container's {path} is not the image's"
        for folder in _other_copies(owner, paths, served):
            yield f"a scanner cannot tell it from the unpatched {owner.name} {owner.version} in {folder}"


def _is_shown_by_files(entry: RecordedRecipe, served: ServedFiles) -> bool:
    with MATCHING:
        steps = recorded_steps(entry)
        tried = try_steps(steps, served.files, served.launch, entry.python)
    return len(steps) == len(entry.edits) and all(edit.outcome is Outcome.PRESENT for edit in tried)


def _owners(fix: Fix, served: ServedFiles) -> dict[Distribution, dict[str, str]]:
    """Each package that it changes, with the files' real paths by their names from its site folder."""
    environment = served.environment(fix.python)
    owners: dict[Distribution, dict[str, str]] = defaultdict(dict)
    for file in fix.files:
        place = environment.locate(file)
        path = (
            place.path if isinstance(place, Found) else place.new_path if isinstance(place, Missing) else None
        )
        if isinstance(place, Missing):  # The fix removes it.
            place = environment.locate(f"{file.partition('/')[0]}/__init__.py")
        if path and isinstance(place, Found) and (owner := place.distribution):
            site = f"{posixpath.dirname(owner.path)}/"
            if path == f"{owner.path}/METADATA":  # The fix installs it, so any of its files may be the fix.
                code = (
                    each for each in listed_files(served.files, owner.path) if not each.startswith(owner.path)
                )
                owners[owner] |= {each.removeprefix(site): each for each in code if each.startswith(site)}
            elif not file.startswith("/") or path not in owners[owner].values():
                owners[owner][file.removeprefix(site)] = path
    return owners


def _heading(served: ServedFiles, metadata: str) -> tuple[str, str]:
    """The name and version as scanners read them. An egg-info may be the file itself."""
    texts = (read_if_file(served.files, metadata + name) for name in ("/METADATA", "/PKG-INFO", ""))
    headers = HeaderParser().parsestr(next(filter(None, texts), b"").decode(errors="replace"))
    return headers.get("Name", "").strip(), headers.get("Version", "").strip()


def _spellings(owner: Distribution, served: ServedFiles) -> list[str]:
    """Grype writes `-` for a dot in a name, and Trivy keeps the dot."""
    name, version = _heading(served, owner.path)
    names = [
        owner.name,
        name.lower().replace("_", "-") if canonicalize_name(name) == owner.name else owner.name,
    ]
    return [f"{each} {version or owner.version}" for each in dict.fromkeys(names)]


def _other_copies(owner: Distribution, paths: dict[str, str], served: ServedFiles) -> Iterator[str]:
    """In another environment, vendored or in a cache: scanners report those too, by the same name."""
    files = served.image_files
    described = (path for name in ("METADATA", "PKG-INFO") for path in find_named(files, name))
    folders = {posixpath.dirname(posixpath.dirname(path)) for path in described} | set(site_folders(files))
    for folder in sorted(folders):
        versions = {_heading(served, path)[1] for path in metadata_in(files, folder).get(owner.name, ())}
        for name, path in (
            paths.items() if versions & {owner.version, _heading(served, owner.path)[1]} else ()
        ):
            copy = real_path(files, f"{folder}/{name}")
            has_code = files.stat(copy) or is_folder(files, f"{folder}/{name.partition('/')[0]}")
            if has_code and digest_at(files, copy) != digest_at(served.files, path):
                yield folder
