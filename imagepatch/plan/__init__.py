"""What recipes would do to a file tree. Nothing here writes."""

from imagepatch.plan.absent_packages import lacks_metadata, why_absent
from imagepatch.plan.changed_places import Fate
from imagepatch.plan.conditions import (
    is_unclear,
    unmet_requirements,
    where_still_broken,
    why_not,
    why_retired,
)
from imagepatch.plan.diff_paths import why_compiled
from imagepatch.plan.edit_reports import edit_report, why_not_found
from imagepatch.plan.examples import check_recipes
from imagepatch.plan.planner import plan_recipes
from imagepatch.plan.recorded_fixes import (
    content_before,
    earlier_version_hint,
    intact_entry,
    recorded_steps,
    why_not_intact,
)
from imagepatch.plan.result import Plan, PlannedRecipe, describe, recipe_report
from imagepatch.plan.static_proof import check_written
from imagepatch.plan.steps import UNVOUCHED, try_steps
from imagepatch.plan.undone_fixes import MATCHING, OUTLASTS, recorded_fate, without_edit
from imagepatch.plan.workspace import PlannedFile, is_python

__all__ = [
    "MATCHING",
    "OUTLASTS",
    "UNVOUCHED",
    "Fate",
    "Plan",
    "PlannedFile",
    "PlannedRecipe",
    "check_recipes",
    "check_written",
    "content_before",
    "describe",
    "earlier_version_hint",
    "edit_report",
    "intact_entry",
    "is_python",
    "is_unclear",
    "lacks_metadata",
    "plan_recipes",
    "recipe_report",
    "recorded_fate",
    "recorded_steps",
    "try_steps",
    "unmet_requirements",
    "where_still_broken",
    "why_absent",
    "why_compiled",
    "why_not",
    "why_not_found",
    "why_not_intact",
    "why_retired",
    "without_edit",
]
