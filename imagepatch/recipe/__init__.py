"""Recipes: their model, loading from YAML, the schema and the bundled catalogue."""

from imagepatch.recipe.catalogue import SUFFIXES, bundled_recipes, find_recipes, passed_over
from imagepatch.recipe.conditions import PYTHON_SUFFIXES, Condition, FileAssertion, PackageRange
from imagepatch.recipe.load import MAX_RECIPE_BYTES, Recipe, load_recipes, pinned_image, side_by_side
from imagepatch.recipe.local_files import read_text
from imagepatch.recipe.model import Allow, EditSection, Example, RecipeDocument
from imagepatch.recipe.proof_settings.containers import (
    Hardware,
    ProbeSettings,
    Readiness,
    Runtime,
    Server,
    read_hardware,
    read_probe,
    read_readiness,
    read_server,
)
from imagepatch.recipe.proof_settings.requests import Exchange, read_exchanges
from imagepatch.recipe.proof_settings.sections import ContainerSection, Probe, Request, Smoke
from imagepatch.recipe.proof_settings.values import Gpus, SettingReader
from imagepatch.recipe.schema import recipe_schema
from imagepatch.recipe.steps import Patch, Step, Write, make_step
from imagepatch.recipe.yaml_nodes import Mapping, Node, Scalar, Sequence, collapse_hint, compose_all, error_at

__all__ = [
    "MAX_RECIPE_BYTES",
    "PYTHON_SUFFIXES",
    "SUFFIXES",
    "Allow",
    "Condition",
    "ContainerSection",
    "EditSection",
    "Example",
    "Exchange",
    "FileAssertion",
    "Gpus",
    "Hardware",
    "Mapping",
    "Node",
    "PackageRange",
    "Patch",
    "Probe",
    "ProbeSettings",
    "Readiness",
    "Recipe",
    "RecipeDocument",
    "Request",
    "Runtime",
    "Scalar",
    "Sequence",
    "Server",
    "SettingReader",
    "Smoke",
    "Step",
    "Write",
    "bundled_recipes",
    "collapse_hint",
    "compose_all",
    "error_at",
    "find_recipes",
    "load_recipes",
    "make_step",
    "passed_over",
    "pinned_image",
    "read_exchanges",
    "read_hardware",
    "read_probe",
    "read_readiness",
    "read_server",
    "read_text",
    "recipe_schema",
    "side_by_side",
]
