"""Recipes: their model, loading from YAML, the schema and the bundled catalogue."""

from imagepatch.recipe.catalogue import SUFFIXES, bundled_recipes, find_recipes, passed_over
from imagepatch.recipe.conditions import (
    PYTHON_SUFFIXES,
    Condition,
    FileAssertion,
    PackageRange,
    make_condition,
)
from imagepatch.recipe.load import MAX_RECIPE_BYTES, Recipe, load_recipes, pinned_image, side_by_side
from imagepatch.recipe.local_files import decoded, read_bytes, read_text
from imagepatch.recipe.model import Allow, ConditionSection, EditSection, Example, RecipeDocument
from imagepatch.recipe.packages import PackageEdit
from imagepatch.recipe.proof_settings.containers import (
    Hardware,
    ProbeSettings,
    Readiness,
    Runtime,
    Server,
    read_hardware,
    read_probe,
    read_readiness,
    read_runtime,
    read_server,
)
from imagepatch.recipe.proof_settings.requests import Exchange, read_exchanges
from imagepatch.recipe.proof_settings.sections import ContainerSection, Probe, Request, Smoke
from imagepatch.recipe.proof_settings.values import Gpus, SettingReader, duration
from imagepatch.recipe.schema import recipe_schema
from imagepatch.recipe.section import Origin
from imagepatch.recipe.steps import Folder, Patch, Remove, SetMode, Spread, Step, Write, make_step
from imagepatch.recipe.yaml_nodes import Mapping, Node, Scalar, Sequence, collapse_hint, compose_all, error_at

__all__ = [
    "MAX_RECIPE_BYTES",
    "PYTHON_SUFFIXES",
    "SUFFIXES",
    "Allow",
    "Condition",
    "ConditionSection",
    "ContainerSection",
    "EditSection",
    "Example",
    "Exchange",
    "FileAssertion",
    "Folder",
    "Gpus",
    "Hardware",
    "Mapping",
    "Node",
    "Origin",
    "PackageEdit",
    "PackageRange",
    "Patch",
    "Probe",
    "ProbeSettings",
    "Readiness",
    "Recipe",
    "RecipeDocument",
    "Remove",
    "Request",
    "Runtime",
    "Scalar",
    "Sequence",
    "Server",
    "SetMode",
    "SettingReader",
    "Smoke",
    "Spread",
    "Step",
    "Write",
    "bundled_recipes",
    "collapse_hint",
    "compose_all",
    "decoded",
    "duration",
    "error_at",
    "find_recipes",
    "load_recipes",
    "make_condition",
    "make_step",
    "passed_over",
    "pinned_image",
    "read_bytes",
    "read_exchanges",
    "read_hardware",
    "read_probe",
    "read_readiness",
    "read_runtime",
    "read_server",
    "read_text",
    "recipe_schema",
    "side_by_side",
]
