"""`smoke: {extends: RECIPE}`: mappings merge key by key, and a list or a text replaces the other whole."""

from typing import TypeVar

from msgspec.structs import replace

from imagepatch.recipe.proof_settings.sections import Ready, Smoke

Merged = TypeVar("Merged", Smoke, Ready)


def extend(base: Smoke, own: Smoke) -> Smoke:
    smoke = _merge(base, own)
    if base.ready and own.ready:
        smoke.ready = _merge(base.ready, own.ready)
    if own.env or "env" not in own.origin.key_lines:
        kept, given = env_entries(base.env), env_entries(own.env)
        smoke.env = list(filter(None, (kept | given).values()))
        smoke.origin.inherited.update({key: base.origin.of(key) for key in kept.keys() - given.keys()})
    return smoke


def env_entries(env: dict[str, str | None] | list[str]) -> dict[str, str | None]:
    """Either spelling of `env` as that of a list, by `env.NAME`. None is a variable to remove."""
    if isinstance(env, list):
        return {f"env.{entry.partition('=')[0]}": entry for entry in env}
    return {f"env.{name}": None if value is None else f"{name}={value}" for name, value in env.items()}


def _merge(base: Merged, own: Merged) -> Merged:
    """A key that was given as `null` holds its default, so taking it removes the base's."""
    kept = set(own.__struct_fields__) - {"origin", *own.origin.key_lines}
    origin = replace(own.origin, inherited={key: base.origin.of(key) for key in kept})
    return replace(own, origin=origin, **{key: getattr(base, key) for key in kept})
