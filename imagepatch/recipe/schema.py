"""The JSON Schema of a recipe, for editors."""

from typing import Any

import msgspec

from imagepatch.recipe.model import RecipeDocument

_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def recipe_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = msgspec.json.schema(RecipeDocument)["$defs"]
    del definitions["Origin"]
    for definition in definitions.values():
        del definition["properties"]["origin"]
    _loosen_text(definitions)
    smoke = definitions["Smoke"]
    smoke["anyOf"] = [{"required": ["requests"]}, {"required": ["extends"]}]
    for settings in (smoke["properties"], definitions["Ready"]["properties"]):
        for key, setting in settings.items():
            if setting.get("default", "") is not None:
                settings[key] = {"anyOf": [setting, {"type": "null"}]}
    root = definitions.pop(RecipeDocument.__name__)
    root["anyOf"] = [{"required": [key]} for key in ("edits", "env", "include")]
    return {"$schema": _DRAFT, **root, "title": "imagepatch recipe", "$defs": definitions}


def _loosen_text(schema: Any) -> None:
    """An editor takes `with: 120` for a number, where imagepatch reads the text `120`."""
    if isinstance(schema, dict) and schema.get("type") == "string":
        schema["type"] = ["string", "number", "boolean"]
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        _loosen_text(inner)
