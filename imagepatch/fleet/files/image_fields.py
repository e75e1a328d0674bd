"""An image's name in one field or in several, as operators and charts take it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from imagepatch.fleet.files.documents import Documents, text
from imagepatch.fleet.files.edits import Way, set_value
from imagepatch.recipe import Node, Scalar

_REGISTRY = ("registry", "imageRegistry")
_REPOSITORY = ("repository", "repo", "imageRepository")
_TAG = ("tag", "imageTag", "version")
_DIGEST = ("digest", "imageDigest", "sha")


def split_image(image: str) -> tuple[str, str, str]:
    """The name, the tag and the digest."""
    rest, _, digest = image.partition("@")
    found = re.fullmatch(r"(?s)(.*?):([^/]*)", rest)
    return (found[1], found[2], digest) if found else (rest, "", digest)


def join_image(name: str, tag: str, digest: str) -> str:
    return name + f":{tag}" * bool(tag) + f"@{digest}" * bool(digest)


class ImageFields(NamedTuple):
    values: dict[str, Scalar]
    names: tuple[str, ...]
    """The keys whose values, joined by `/`, are the name."""
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def among(cls, fields: dict[str, Node], *name_keys: str) -> "ImageFields":
        """`name_keys` may hold the name's last part."""
        scalars = {key: node for key, node in fields.items() if isinstance(node, Scalar)}
        if not re.fullmatch(r"(sha256:)?\w{64}|", text(fields.get("sha"))):
            del scalars["sha"]  # A commit's.
        given = [key for key, node in scalars.items() if text(node)]
        groups = (_REGISTRY, _REPOSITORY, name_keys)
        names = tuple(filter(None, (next((key for key in group if key in given), None) for group in groups)))
        names = tuple(dict.fromkeys(names))
        tag, digest = (next((key for key in group if key in scalars), None) for group in (_TAG, _DIGEST))
        if names and any(split_image(text(scalars[names[-1]]))[1:]):
            tag, digest = None, digest if digest in given else None
        return cls({key: scalars[key] for key in (*names, tag, digest) if key}, names, tag, digest)

    @classmethod
    def around(cls, fields: dict[str, Node], key: str) -> "ImageFields":
        """Beside a name that has its own folder or host, a `repo` or `registry` is something else's."""
        first, slash, _ = text(fields[key]).partition("/")
        others = (*_REPOSITORY, *(_REGISTRY if re.search("[.:]|^localhost$", first) else ())) if slash else ()
        return cls.among({name: node for name, node in fields.items() if name not in others}, key)

    def _text(self, key: str | None) -> str:
        return text(self.values.get(key or ""))

    @property
    def image(self) -> str:
        """Empty where a chart or an operator would add the rest."""
        name, tag, digest = split_image("/".join(self._text(key).rstrip("/") for key in self.names))
        digest = self._text(self.digest) or digest
        tag, digest = (
            self._text(self.tag) or tag,
            digest if ":" in digest or not digest else f"sha256:{digest}",
        )
        if not self.names or self.names[-1] in _REGISTRY:
            return ""
        is_open = self.tag or self.names[-1] in _REPOSITORY or self.names == ("name",)
        return "" if is_open and not (tag or digest) else join_image(name, tag, digest)

    def ways(self, documents: Documents, wanted: str) -> Iterator[Way]:
        name, tag, digest = split_image(wanted)
        new = {}
        if self.digest:
            new[self.digest], digest = digest.removeprefix("sha256:" if self.digest == "sha" else ""), ""
        if self.tag:
            # Charts put a colon before this field, so a digest needs a tag before it.
            tag = tag or self._text(self.tag).partition("@")[0]
            new[self.tag], tag, digest = join_image(tag or "latest", "", digest), "", ""
        parts = []
        for key in self.names[:-1]:
            old = self._text(key)
            head = old if name.startswith(old.rstrip("/") + "/") else name.partition("/")[0]
            parts.append(head)
            name = name.removeprefix(head).lstrip("/")
        new |= zip(self.names, (*parts, join_image(name, tag, digest)), strict=True)
        yield tuple(edit for key in new for edit in set_value(documents, key, self.values[key], new[key]))
