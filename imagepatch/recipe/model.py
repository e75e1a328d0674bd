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
Vulnerability = Annotated[
    str,
    Meta(
        # Scanners compare these letter for letter.
        pattern=r"^(CVE-[0-9]{4}-[0-9]{4,}|GHSA(-[a-z0-9]{4}){3}|(?!CVE|GHSA)[A-Z][A-Z0-9]+-[A-Za-z0-9:._-]+)$(?!\n)",
        description="an ID as scanners spell it, such as `CVE-2025-32434` or `GHSA-53q9-r3pm-6pq6`",
    ),
]

# Without its zero a mode could be a decimal that some YAML program wrote: 0644 becomes 420.
Mode = Annotated[
    str,
    Meta(
        pattern=r"^(0o?[1-7][0-7]{2}|[67][0-7]{2}|400|440|444|500|550|555)$(?!\n)",
        description="permissions in octal, such as `0755`",
    ),
]

WheelHash = Annotated[str, Meta(pattern=r"^(sha256:)?[0-9a-fA-F]{64}$(?!\n)", description="64 hex digits")]


class EditSection(Section, kw_only=True):
    """One change: replace, delete, insert, import, codemod, text, write, copy, patch, remove or mode."""

    file: str | list[str] | None = None
    exclude: str | list[str] | None = None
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
    overwrites: Sha256 | dict[str, Sha256] | None = None
    remove: bool | None = None
    mode: Mode | None = None
    patch: str | None = None
    strip: Annotated[int, Meta(ge=0)] | None = None
    directory: str | None = None
    only: str | list[str] | None = None
    reverse: bool | None = None
    install: str | None = None
    sha256: WheelHash | None = None
    uninstall: str | None = None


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
    file: str | None = None
    reason: Annotated[str, Meta(pattern=r"\w", description="a few words on why this is safe")]


class Form(Section, kw_only=True):
    """The same fix for other bases. Each key stands in for the recipe's own."""

    when: ConditionSection | list[ConditionSection]
    requires: dict[str, str] | None = None
    fixed_when: ConditionSection | list[ConditionSection] | None = None
    env: dict[str, str] | None = None
    edits: list[EditSection] | None = None
    asserts: list[AssertSection] | None = None
    allow: list[Allow] | None = None
    examples: list[Example] = []


class RecipeDocument(Section, kw_only=True):
    """An imagepatch recipe."""

    format: Literal[1] = 1
    name: Name
    summary: str = ""
    links: list[str] = []
    fixes: list[Vulnerability] = []
    image: str | None = None
    python: str | None = None
    include: str | list[str] = []
    requires: dict[str, str] = {}
    fixed_when: ConditionSection | list[ConditionSection] = []
    optional: bool | Literal["inapplicable"] = False
    must_run: bool = False
    env: dict[str, str] = {}
    edits: list[EditSection] = []
    asserts: list[AssertSection] = []
    allow: list[Allow] = []
    examples: list[Example] = []
    forms: list[Form] = []
    probes: list[Probe] = []
    smoke: Smoke | None = None
    unresolved: str | None = None
