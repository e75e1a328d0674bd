"""Every container check of a run, entered in the report's order with the reason for each that is left out."""

from dataclasses import dataclass, field

from imagepatch.proof.patched_recipe import Level, Subject
from imagepatch.proof.results import Baseline, Entry, Ledger
from imagepatch.proof.smoke.checks import SmokeChecks
from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Probe, read_hardware

IMPORTS = "the image's Python imports the patched files"
SERVER_IMPORTS = "the server's Python imports the patched files"


def is_left_out_on_cpu(section: ContainerSection, level: Level, variables: Variables) -> bool:
    if level != "cpu":
        return False
    return (isinstance(section, Probe) and section.gpu) or read_hardware(section, variables).gpus_needed > 0


def has_due_baseline(subject: Subject, level: Level) -> bool:
    sections: list[ContainerSection] = [probe for probe in subject.probes if probe.base_fails]
    if subject.smoke and any(request.base_fails for request in subject.smoke.requests):
        sections.append(subject.smoke)
    return level != "static" and not all(is_left_out_on_cpu(each, level, Variables()) for each in sections)


def needs_interpreter(subject: Subject) -> bool:
    return any(subject.interpreter or file.module for file in subject.files)


@dataclass
class Agenda:
    """Holds only what is due."""

    ledger: Ledger
    level: Level
    no_containers: str | None
    """Why nothing can run in a container."""
    no_base: str
    """Why a subject has no base."""
    has_endpoint: bool = False
    imports: list[tuple[Subject, Entry]] = field(default_factory=list)
    probes: list[tuple[Subject, Probe, Entry, Baseline | None]] = field(default_factory=list)
    smokes: list[SmokeChecks] = field(default_factory=list)

    def add(self, subject: Subject) -> None:
        ledger = self.ledger
        no_baseline = None if subject.base else self.no_base
        if not subject.applied:
            no_baseline = "the recipe was not applied to a base, so there is none that must fail"
        if subject.files:
            no_python = (
                None if needs_interpreter(subject) else "no module was patched, and no Python was found"
            )
            entry = ledger.enter("interpreter", subject.name, IMPORTS, self.no_containers or no_python)
            self.imports += [(subject, entry)] if entry.is_due else []
        for probe in subject.probes:
            entry = ledger.enter("probe", subject.name, probe.name, self._why_not(probe))
            baseline = Baseline.enter(entry, probe.base_fails, no_baseline)
            self.probes += [(subject, probe, entry, baseline)] if entry.is_due else []
        if subject.smoke:
            left_out = None if self.has_endpoint else self._why_not(subject.smoke)
            checks = SmokeChecks.enter(ledger, subject, left_out, no_baseline)
            self.smokes += [] if left_out else [checks]
        else:
            replaced = (
                subject.smoke_replaced_by and f"the smoke run of {subject.smoke_replaced_by} replaces it"
            )
            ledger.enter("smoke", subject.name, "smoke run", replaced or "the recipe defines none")

    def _why_not(self, section: ContainerSection) -> str | None:
        if not self.no_containers and is_left_out_on_cpu(section, self.level, self.ledger.variables):
            return "it needs a GPU, and --verify cpu leaves it out"
        return self.no_containers
