"""The report of `rollout` and of `plan --from`: one row for each image in the deployment files."""

from typing import Literal

from msgspec import field

from imagepatch.formats.report import Check, ImagesReport, Report, Result


class RolloutRow(Report, kw_only=True):
    """`base` is what the recipes were planned on, and `image` what this run pushed."""

    services: list[str] = []
    current: list[str] = []
    """The image in the files, in each of its spellings."""
    action: Literal["update", "keep", "leave"] | None = None
    """`keep` has its fixes already, and `leave` needs none. None where the row could not be planned."""
    deploy: str | None = None
    """What the files are to name instead, once it exists."""
    withdrawn: list[str] = []
    warnings: list[str] = []


class RolloutReport(ImagesReport, kw_only=True):
    images: list[RolloutRow] = field(default_factory=list)  # type: ignore[assignment]
    skipped: list[str] = []
    """The services that `--skip` left out."""
    moves: list[str] = []
    unneeded: list[str] = []
    """The recipes that change no image. Empty unless every image was read."""
    diff: str = ""
    files: list[str] = []
    """Those that `diff` changes."""
    written: bool = False
    instructions: dict[str, str] = {}
    """By service, what to do by hand where no file could be changed for it."""
    complete: bool = True
    """False while there are `instructions`, although the run is `ok`."""

    def leave_to_user(self, instructions: dict[str, str]) -> None:
        self.instructions |= instructions
        self.complete = not self.instructions
        for row in self.images:
            names = (name for name in row.services if name in instructions)
            row.checks += (
                Check("static", "by hand", f"{x} gets its fixes", Result.NOT_RUN, instructions[x])
                for x in names
            )
