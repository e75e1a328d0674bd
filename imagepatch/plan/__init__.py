"""What recipes would do to a file tree. Nothing here writes."""

from imagepatch.plan.absent_packages import (
    lacks_for_addition,
    lacks_for_recipe,
    lacks_metadata,
    why_absent,
    why_not_meant,
)
from imagepatch.plan.conditions import (
    is_unclear,
    unmet_requirements,
    where_still_broken,
    why_not,
    why_retired,
)
from imagepatch.plan.edit_reports import edit_report, why_not_found
from imagepatch.plan.edits.diff_paths import why_compiled
from imagepatch.plan.edits.many_files import work_elsewhere
from imagepatch.plan.edits.steps import UNVOUCHED, run_steps, try_steps
from imagepatch.plan.examples import check_recipes
from imagepatch.plan.forms import form_for, form_in_doubt, is_satisfied
from imagepatch.plan.history.changed_places import Fate
from imagepatch.plan.history.recorded_fixes import (
    content_before,
    earlier_version_hint,
    intact_entry,
    recorded_spreads,
    recorded_steps,
    why_not_intact,
)
from imagepatch.plan.history.undone_fixes import OUTLASTS, recorded_fate, without_edit
from imagepatch.plan.packages.recorded import as_installed, last_install, why_not_as_recorded
from imagepatch.plan.planner import plan_recipes
from imagepatch.plan.result import Plan, PlannedRecipe, describe, recipe_report
from imagepatch.plan.static_proof import check_written
from imagepatch.plan.variables import VARIABLES_HOLD, doubts_about, why_not_set
from imagepatch.plan.workspace import PlannedFile, is_python
from imagepatch.rewrite import MATCHING

__all__ = [
    "MATCHING",
    "OUTLASTS",
    "UNVOUCHED",
    "VARIABLES_HOLD",
    "Fate",
    "Plan",
    "PlannedFile",
    "PlannedRecipe",
    "as_installed",
    "check_recipes",
    "check_written",
    "content_before",
    "describe",
    "doubts_about",
    "earlier_version_hint",
    "edit_report",
    "form_for",
    "form_in_doubt",
    "intact_entry",
    "is_python",
    "is_satisfied",
    "is_unclear",
    "lacks_for_addition",
    "lacks_for_recipe",
    "lacks_metadata",
    "last_install",
    "plan_recipes",
    "recipe_report",
    "recorded_fate",
    "recorded_spreads",
    "recorded_steps",
    "run_steps",
    "try_steps",
    "unmet_requirements",
    "where_still_broken",
    "why_absent",
    "why_compiled",
    "why_not",
    "why_not_as_recorded",
    "why_not_found",
    "why_not_intact",
    "why_not_meant",
    "why_not_set",
    "why_retired",
    "without_edit",
    "work_elsewhere",
]
