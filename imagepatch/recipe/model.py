"""A recipe as it is written. These classes are also the source of the JSON Schema."""

from typing import Annotated, Literal

from msgspec import Meta, field

from imagepatch.recipe.proof_settings.sections import Probe, Smoke
from imagepatch.recipe.section import Section

RECIPE_FORMAT = 1

Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[
    str,
    Meta(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$(?!\n)",
        description="a name of up to 128 letters, digits, `.`, `_` and `-`",
    ),
]
Sha256 = Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}$", description="`sha256:` and 64 hex digits")]


class EditSection(Section, kw_only=True):
    """One change: exactly one of replace, delete, insert, import, codemod, text, write, copy, patch."""

    file: str | None = None
    scope: str | None = field(default=None, name="in")
    inside: str | None = None
    count: Positive | Literal["all"] | None = None
    replace: str | None = None
    replacement: str | None = field(default=None, name="with")
    delete: str | None = None
    insert: str | None = None
    before: str | None = None
    after: str | None = None
    at: Literal["start", "end"] | None = None
    statement: str | None = field(default=None, name="import")
    codemod: str | None = None
    text: str | None = None
    write: str | None = None
    copy: str | None = None
    overwrites: Sha256 | None = None
    patch: str | None = None
    strip: Annotated[int, Meta(ge=0)] | None = None
    only: str | list[str] | None = None
    reverse: bool | None = None


class AssertSection(Section, kw_only=True):
    """A pattern that a file has or lacks."""

    file: str | None = None
    scope: str | None = field(default=None, name="in")
    inside: str | None = None
    has: str | None = None
    lacks: str | None = None
    count: Positive | None = None


class ConditionSection(AssertSection, kw_only=True):
    """An assertion, or a package with a version specifier."""

    package: str | None = None
    version: str | None = None


class Example(Section, kw_only=True):
    """A source that `imagepatch test` runs the edits on, with the result or the outcome to expect."""

    file: str | None = None
    before: str
    after: str | None = None
    outcome: Literal["applied", "present", "drifted", "mismatch", "rejected", "retired", "skipped"] | None = (
        None
    )


class Allow(Section, kw_only=True):
    """One finding of the safety net that is known to be harmless, as the error spells it."""

    finding: str
    file: str
    reason: Annotated[str, Meta(pattern=r"\w", description="a few words on why this is safe")]


class RecipeDocument(Section, kw_only=True):
    """An imagepatch recipe."""

    format: Literal[1] = 1
    name: Name
    summary: str = ""
    links: list[str] = []
    image: str | None = None
    python: str | None = None
    include: str | list[str] = []
    requires: dict[str, str] = {}
    fixed_when: ConditionSection | list[ConditionSection] = []
    optional: bool | Literal["inapplicable"] = False
    must_run: bool = False
    edits: list[EditSection] = []
    asserts: list[AssertSection] = []
    allow: list[Allow] = []
    examples: list[Example] = []
    probes: list[Probe] = []
    smoke: Smoke | None = None
