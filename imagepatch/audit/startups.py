"""What the ways that services start an image do to its fixes."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from imagepatch.audit.attestations import Evidence
from imagepatch.audit.deployed import DeployedFiles
from imagepatch.audit.examination import Examination
from imagepatch.fleet import Service, Startup
from imagepatch.formats import AuditRow, Check, Result
from imagepatch.image import ImageFiles
from imagepatch.recipe import Recipe


def startup_checks(
    files: ImageFiles, recipes: Sequence[Recipe], services: Sequence[Service]
) -> Iterator[Check]:
    """What an audit of the services would fail or doubt, and an audit of the image alone would not."""
    startups = dict.fromkeys(service.startup for service in services if service.startup != Startup())
    if not startups:
        return
    examination = Examination(files, recipes)

    def doubts(startup: Startup) -> list[Check]:
        row = AuditRow()
        examination.judge(row, DeployedFiles.of(files, startup), Evidence)
        return [check for check in row.checks if check.kind == "static" and check.result is not Result.PASSED]

    known = {(check.recipe, check.name, check.result) for check in doubts(Startup())}
    for startup in startups:
        names = ", ".join(service.name for service in services if service.startup == startup)
        for check in doubts(startup):
            if (check.recipe, check.name, check.result) not in known:
                yield structs.replace(check, name=f"{check.name}, as started for {names}")
