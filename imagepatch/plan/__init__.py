"""What recipes would do to a file tree. Nothing here writes."""

from imagepatch.plan.conditions import is_unclear, why_not, why_retired
from imagepatch.plan.edit_reports import edit_report, why_not_found
from imagepatch.plan.examples import check_recipes
from imagepatch.plan.planner import plan_recipes
from imagepatch.plan.recorded_fixes import content_before, intact_entry, why_not_intact
from imagepatch.plan.result import Plan, PlannedRecipe, describe, recipe_report
from imagepatch.plan.static_proof import check_written
from imagepatch.plan.steps import try_steps
from imagepatch.plan.undone_fixes import why_undone
from imagepatch.plan.workspace import PlannedFile, is_python

__all__ = [
    "Plan",
    "PlannedFile",
    "PlannedRecipe",
    "check_recipes",
    "check_written",
    "content_before",
    "describe",
    "edit_report",
    "intact_entry",
    "is_python",
    "is_unclear",
    "plan_recipes",
    "recipe_report",
    "try_steps",
    "why_not",
    "why_not_found",
    "why_not_intact",
    "why_retired",
    "why_undone",
]
