"""Recipes: their model, loading from YAML, the schema and the bundled catalogue."""

from imagepatch.recipe import proof_values
from imagepatch.recipe.catalogue import SUFFIXES, bundled_recipes, find_recipes
from imagepatch.recipe.conditions import PYTHON_SUFFIXES, Condition, FileAssertion, PackageRange
from imagepatch.recipe.load import MAX_RECIPE_BYTES, Recipe, load_recipes, pinned_image
from imagepatch.recipe.model import Example, RecipeDocument
from imagepatch.recipe.nodes import Mapping, Node, Scalar, Sequence, collapse_hint, compose_all, decode
from imagepatch.recipe.proof_values import READERS, Gpus, expand
from imagepatch.recipe.proofs import (
    IMAGE_READERS,
    ContainerSection,
    Expect,
    Probe,
    Ready,
    Request,
    Smoke,
    image_settings,
    read_setting,
)
from imagepatch.recipe.schema import recipe_schema
from imagepatch.recipe.section import Section
from imagepatch.recipe.steps import Patch, Step, Write

__all__ = [
    "IMAGE_READERS",
    "MAX_RECIPE_BYTES",
    "PYTHON_SUFFIXES",
    "READERS",
    "SUFFIXES",
    "Condition",
    "ContainerSection",
    "Example",
    "Expect",
    "FileAssertion",
    "Gpus",
    "Mapping",
    "Node",
    "PackageRange",
    "Patch",
    "Probe",
    "Ready",
    "Recipe",
    "RecipeDocument",
    "Request",
    "Scalar",
    "Section",
    "Sequence",
    "Smoke",
    "Step",
    "Write",
    "bundled_recipes",
    "collapse_hint",
    "compose_all",
    "decode",
    "expand",
    "find_recipes",
    "image_settings",
    "load_recipes",
    "pinned_image",
    "proof_values",
    "read_setting",
    "recipe_schema",
]
