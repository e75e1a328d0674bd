"""An audit as a CycloneDX 1.6 document: each image, and the patched packages in it with their pedigree."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from imagepatch import __version__
from imagepatch.formats.audit_report import AuditReport, AuditRow
from imagepatch.formats.diffs import diff_of
from imagepatch.formats.report import PackageChange, RecipeReport

MAX_VERSION_LENGTH = 1024

Json = dict[str, Any]


def as_cyclonedx(report: AuditReport) -> Json:
    """Only fixes that hold are patches. The rest are properties of their image."""
    components, dependencies = [], []
    for number, row in enumerate(report.images, 1):
        name = f"image-{number}"
        parts = [part | {"bom-ref": f"{name}/{index}"} for index, part in enumerate(_patched(row), 1)]
        components += [_container(row) | {"bom-ref": name}, *parts]
        dependencies.append({"ref": name, "dependsOn": [part["bom-ref"] for part in parts]})
    facts = [("ok", str(report.ok).lower()), ("error", report.error.message if report.error else "")]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "imagepatch", "version": __version__}]},
            "properties": _properties(facts),
        },
        "components": components,
        "dependencies": dependencies,
        # Packages that were not patched are left out.
        "compositions": [{"aggregate": "incomplete", "dependencies": [each["ref"] for each in dependencies]}],
    }


def _properties(facts: list[tuple[str, str]]) -> list[Json]:
    return [{"name": f"imagepatch:{name}", "value": value} for name, value in facts if value]


def _container(row: AuditRow) -> Json:
    facts = [
        ("ok", str(row.ok).lower()),
        ("not-run", "true" if row.not_run else ""),
        ("error", row.error.message if row.error else ""),
        ("platform", row.platform or ""),
        *(("service", service) for service in row.services),
        *(("recipe", f"{recipe.name} {recipe.outcome}") for recipe in row.recipes),
        *(("env", f"{x}={y}") for each in row.recipes if each.outcome.has_fix for x, y in each.env.items()),
        *(("uninstalled", " ".join([each.name, *each.before])) for each in _changes(row) if not each.after),
    ]
    component: Json = {
        "type": "container",
        "name": row.reference or row.services[0],
        "properties": _properties(facts),
    }
    if row.image and row.image.digest:
        component["hashes"] = [{"alg": "SHA-256", "content": row.image.digest.removeprefix("sha256:")}]
    if row.base:
        component["pedigree"] = {"ancestors": [{"type": "container", "name": row.base.reference}]}
    return component


def _changes(row: AuditRow) -> list[PackageChange]:
    edits = (edit for recipe in row.recipes if recipe.outcome.has_fix for edit in recipe.edits)
    return [edit.change for edit in edits if edit.change and edit.outcome.has_fix]


def _patched(row: AuditRow) -> Iterator[Json]:
    """A library for each package, and a file for each patched file that belongs to none."""
    patches: dict[tuple[str, str], list[Json]] = {}
    for recipe in row.recipes:
        owned: dict[tuple[str, str], set[str]] = {}
        for edit in recipe.edits if recipe.outcome.has_fix else ():
            if edit.change and not (edit.change.after and edit.outcome.has_fix):
                continue
            owner = ("library", edit.package) if edit.package else ("file", edit.file)
            owned.setdefault(owner, set()).add(edit.file)
        for owner, paths in owned.items():
            patches.setdefault(owner, []).append(_patch(recipe, paths))
    for (kind, text), applied in patches.items():
        original = _library(text) if kind == "library" else {"type": kind, "name": text}
        ancestors = [original]
        for change in (each for each in _changes(row) if f"{each.name} {each.after}" == text):
            hashes = [{"alg": "SHA-256", "content": change.sha256.removeprefix("sha256:")}]
            wheel = {"type": "distribution", "url": quote(change.wheel), "hashes": hashes}
            original = original | {"externalReferences": [wheel]}
            ancestors += (_library(f"{change.name} {old}") for old in change.before if old != change.after)
        yield original | {"pedigree": {"ancestors": ancestors, "patches": applied}}


def _library(package: str) -> Json:
    name, _, version = package.partition(" ")
    purl = "pkg:pypi/" + quote(name.lower().replace("_", "-"), safe="")
    if not version or len(version) > MAX_VERSION_LENGTH:
        return {"type": "library", "name": name, "purl": purl}
    return {"type": "library", "name": name, "version": version, "purl": f"{purl}@{quote(version, safe='')}"}


def _patch(recipe: RecipeReport, paths: set[str]) -> Json:
    links = [_uri(link) for link in recipe.links if re.match(r"https?://[\w.-]+(:\d+)?(/|$)", link, re.ASCII)]
    issue = {
        "type": "defect",
        "id": recipe.name,
        "name": recipe.name,
        "description": recipe.summary,
        "references": links,
    }
    diff = diff_of(recipe.diff, paths)
    attached = {"diff": {"text": {"contentType": "text/x-diff", "content": diff}}} if diff else {}
    return {"type": "unofficial", **attached, "resolves": [issue]}


def _uri(link: str) -> str:
    """The schema demands a valid one."""
    parts = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", link).split("#", 1)
    return "#".join(quote(part, safe="/:?@!$&'()*+,;=%") for part in parts)
