"""Every container check of a run, entered in the report's order with the reason for each that is left out."""

from dataclasses import dataclass, field

from imagepatch.proof.patched_recipe import Level, PatchedRecipe
from imagepatch.proof.results import Baseline, CheckResult, Results
from imagepatch.proof.smoke.checks import SmokeChecks
from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Probe, read_hardware

IMPORTS = "the image's Python imports the patched files"
SERVER_IMPORTS = "the server's Python imports the patched files"


def is_left_out_on_cpu(section: ContainerSection, level: Level, variables: Variables) -> bool:
    if level != "cpu":
        return False
    return (isinstance(section, Probe) and section.gpu) or read_hardware(section, variables).gpus_needed > 0


def has_due_baseline(recipe: PatchedRecipe, level: Level) -> bool:
    sections: list[ContainerSection] = [probe for probe in recipe.probes if probe.base_fails]
    if recipe.smoke and any(request.base_fails for request in recipe.smoke.requests):
        sections.append(recipe.smoke)
    return level != "static" and not all(is_left_out_on_cpu(each, level, Variables()) for each in sections)


def needs_interpreter(recipe: PatchedRecipe) -> bool:
    return any(recipe.interpreter or file.module for file in recipe.files)


@dataclass
class Checklist:
    """Holds only what is due."""

    results: Results
    level: Level
    no_containers: str | None
    """Why nothing can run in a container."""
    no_base: str
    """Why a recipe has no base."""
    has_endpoint: bool = False
    imports: list[tuple[PatchedRecipe, CheckResult]] = field(default_factory=list)
    probes: list[tuple[PatchedRecipe, Probe, CheckResult, Baseline | None]] = field(default_factory=list)
    smokes: list[SmokeChecks] = field(default_factory=list)

    def add(self, recipe: PatchedRecipe) -> None:
        results = self.results
        no_baseline = None if recipe.base else self.no_base
        if not recipe.applied:
            no_baseline = "the recipe was not applied to a base, so there is none that must fail"
        if recipe.files:
            no_python = (
                None if needs_interpreter(recipe) else "no module was patched, and no Python was found"
            )
            entry = results.enter("interpreter", recipe.name, IMPORTS, self.no_containers or no_python)
            self.imports += [(recipe, entry)] if entry.is_due else []
        for probe in recipe.probes:
            entry = results.enter("probe", recipe.name, probe.name, self._why_not(probe))
            baseline = Baseline.enter(entry, probe.base_fails, no_baseline)
            self.probes += [(recipe, probe, entry, baseline)] if entry.is_due else []
        if recipe.smoke:
            left_out = None if self.has_endpoint else self._why_not(recipe.smoke)
            checks = SmokeChecks.enter(results, recipe, left_out, no_baseline)
            self.smokes += [] if left_out else [checks]
        else:
            replaced = recipe.smoke_replaced_by and f"the smoke run of {recipe.smoke_replaced_by} replaces it"
            results.enter("smoke", recipe.name, "smoke run", replaced or "the recipe defines none")

    def _why_not(self, section: ContainerSection) -> str | None:
        if not self.no_containers and is_left_out_on_cpu(section, self.level, self.results.variables):
            return "it needs a GPU, and --verify cpu leaves it out"
        return self.no_containers
