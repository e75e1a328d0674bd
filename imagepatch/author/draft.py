"""A recipe being written, and its text."""

import posixpath
import re
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from imagepatch.author.yaml_text import Value, comment, yaml_text
from imagepatch.python_env import Distribution
from imagepatch.rewrite import AddImport, Delete, Insert, Replace, ReplaceText, StructuralEdit, Where
from imagepatch.support import sha256

Keys = dict[str, Value]


@dataclass(frozen=True)
class Heading:
    """The keys that say nothing of the edits."""

    image: str
    name: str | None = None
    summary: str | None = None
    python: str | None = None


@dataclass
class Draft:
    heading: Heading
    first_file: str
    requires: dict[str, str] = field(default_factory=dict)
    edits: list[Keys] = field(default_factory=list)
    allow: list[Keys] = field(default_factory=list)
    examples: list[Keys] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user must know. They head the recipe as comments."""
    side_files: dict[str, bytes] = field(default_factory=dict)
    """The files that the recipe names, which must lie beside it."""

    @property
    def name(self) -> str:
        stem = posixpath.splitext(self.first_file.removesuffix("/__init__.py"))[0]
        words = re.findall(r"[A-Za-z0-9]+", posixpath.basename(stem))
        return self.heading.name or "-".join(["fix", *words])[:100]

    def require(self, distribution: Distribution | None) -> None:
        """This release and later ones: where one differs, the edits themselves drift."""
        if distribution and not distribution.shadowed_by:
            try:
                version = Version(distribution.version)
                specifier = f">={version.base_version}{'.dev0' if version.is_prerelease else ''}"
            except InvalidVersion:
                specifier = "*"
            self.requires[distribution.name] = specifier

    def side_file(self, content: bytes, suffix: str) -> str:
        """Named for its content, so that it never takes the place of another recipe's file."""
        name = f"{self.name}-{sha256(content)[-8:]}{suffix}"
        self.side_files[name] = content
        return name

    def text(self) -> str:
        heading = self.heading
        top = {
            "name": self.name,
            "summary": heading.summary,
            "image": heading.image,
            "python": heading.python,
        }
        sections: list[Keys] = [
            {"format": 1, **{key: value for key, value in top.items() if value}},
            {"edits": self.edits},
        ]
        if self.requires:
            sections[0]["requires"] = self.requires
        if self.allow:
            sections.append({"allow": self.allow})
        if self.examples:
            sections.append({"examples": self.examples})
        return "".join(map(comment, self.notes)) + "\n".join(map(yaml_text, sections))


def keys_of(file: str, edit: StructuralEdit | ReplaceText) -> Keys:
    match edit:
        case ReplaceText():
            return {"file": file, "text": edit.old, "with": edit.new}
        case AddImport():
            code = {"import": edit.statement}
        case Replace():
            code = _narrowing(edit.where) | {"replace": edit.pattern, "with": edit.replacement}
        case Delete():
            code = _narrowing(edit.where) | {"delete": edit.pattern}
        case Insert():
            place = {str(edit.position): edit.anchor} if edit.anchor else {"at": edit.position}
            code = _narrowing(edit.where) | {"insert": edit.code, **place}
    return {"file": file, **code}


def _narrowing(where: Where) -> dict[str, str]:
    return {key: value for key, value in (("in", where.scope), ("inside", where.inside)) if value}
