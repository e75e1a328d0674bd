"""What recipes would do to a file tree. Nothing here writes."""

from imagepatch.plan.conditions import is_unclear, why_not
from imagepatch.plan.examples import check_recipes
from imagepatch.plan.planner import plan_recipes
from imagepatch.plan.record_evidence import last_applied, vouches, why_not_intact
from imagepatch.plan.result import Plan, PlannedRecipe, describe
from imagepatch.plan.static import read_back, static_checks
from imagepatch.plan.steps import StepRunner, edit_report, why_not_found
from imagepatch.plan.workspace import PlannedFile, RecipeFiles, Workspace, is_python

__all__ = [
    "Plan",
    "PlannedFile",
    "PlannedRecipe",
    "RecipeFiles",
    "StepRunner",
    "Workspace",
    "check_recipes",
    "describe",
    "edit_report",
    "is_python",
    "is_unclear",
    "last_applied",
    "plan_recipes",
    "read_back",
    "static_checks",
    "vouches",
    "why_not",
    "why_not_found",
    "why_not_intact",
]
