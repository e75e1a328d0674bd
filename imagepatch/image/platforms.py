"""Platforms: choosing an index's images by them, and making an index of several."""

from collections.abc import Callable, Iterator, Sequence

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.manifests import (
    CONFIG_TYPES,
    INDEX_TYPES,
    MANIFEST_TYPES,
    Index,
    ListedDescriptor,
    check_content,
    corrupt_document,
    encode_index,
    parse_manifest,
)
from imagepatch.image.model import (
    DOCKER_INDEX,
    DOCKER_MANIFEST,
    MAX_MANIFEST_BYTES,
    OCI_INDEX,
    Descriptor,
    Image,
)

MAX_INDEX_DEPTH = 8
MAX_INDEX_ENTRIES = 1000

Fetch = Callable[[Descriptor], bytes | None]
"""The bytes of an index entry; None where the store left them out, as saved archives do."""

_ARCHITECTURE_ALIASES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}
_DEFAULT_VARIANTS = {"amd64": "v1", "arm64": "v8", "arm": "v7"}


def _parts(platform: str) -> tuple[str, str, str]:
    system, architecture, variant = [*platform.lower().split("/", 2), "", ""][:3]
    architecture = _ARCHITECTURE_ALIASES.get(architecture, architecture)
    return system, architecture, variant or _DEFAULT_VARIANTS.get(architecture, "")


def _fits(offered: str, wanted: str) -> bool:
    """A platform asked for without a variant takes any."""
    compared = 3 if wanted.count("/") > 1 else 2
    return _parts(offered)[:compared] == _parts(wanted)[:compared]


def runs_on(platform: str, engine_platform: str) -> bool:
    """Engines take an image that names no system or no architecture for one of their own."""
    return "/" not in platform or _parts(platform)[:2] == _parts(engine_platform)[:2]


def check_platform(image: Image, platform: str) -> None:
    """Refuse an image that is not for the platform asked for, as a single manifest may be for any."""
    if image.config.get("os") == "windows":
        raise UsageError("the image is for Windows", "Only Linux images can be patched.")
    if platform != "all" and image.config.get("architecture") and not _fits(image.platform, platform):
        raise UsageError(
            f"the image is for {image.platform}, not {platform}",
            f"Pass --platform {image.platform} if that is the image you mean.",
        )


def _platform_of(entry: ListedDescriptor) -> str:
    return str(entry.platform or "")


def _is_runnable(entry: ListedDescriptor) -> bool:
    """Builders list attestations and signatures beside the images."""
    return (
        _platform_of(entry) != "unknown/unknown"
        and "vnd.docker.reference.type" not in (entry.annotations or {})
        and entry.artifact_type in (None, *CONFIG_TYPES)
        and entry.media_type in ("", *MANIFEST_TYPES, *INDEX_TYPES)
    )


def _fetched(entry: ListedDescriptor, fetch: Fetch) -> bytes | None:
    if entry.size > MAX_MANIFEST_BYTES:
        raise corrupt_document("index", "it names a manifest over the limit of 4 MiB")
    if (raw := fetch(entry.descriptor)) is not None:
        check_content(entry, raw, "manifest")
    return raw


def _image_entries(index: Index, fetch: Fetch, seen: set[str], depth: int) -> Iterator[ListedDescriptor]:
    """The images under an index, through any nested ones."""
    if depth >= MAX_INDEX_DEPTH:
        raise corrupt_document("index", f"it nests more than {MAX_INDEX_DEPTH} indexes")
    for entry in filter(_is_runnable, index.manifests or ()):
        if (key := f"{entry.digest} {_platform_of(entry)}") in seen:
            continue
        seen.add(key)
        if len(seen) > MAX_INDEX_ENTRIES:
            raise corrupt_document("index", f"it has more than {MAX_INDEX_ENTRIES} entries")
        if entry.media_type not in INDEX_TYPES:
            yield entry
        elif (raw := _fetched(entry, fetch)) is not None and isinstance(nested := parse_manifest(raw), Index):
            yield from _image_entries(nested, fetch, seen, depth + 1)


def architectures_in(index: Index) -> dict[str, str]:
    """By digest. It is empty for an entry that names none, such as a nested index."""
    entries = filter(_is_runnable, index.manifests or ())
    return {entry.digest: f"{_platform_of(entry)}/".split("/")[1] for entry in entries}


def select_platforms(index: Index, platform: str, fetch: Fetch) -> list[bytes]:
    """The raw manifest for a platform, or one for each platform that the store holds when it is `all`."""
    entries = list(_image_entries(index, fetch, set(), 0))
    if platform == "all":
        candidates = list({entry.digest: entry for entry in entries}.values())
    else:
        # An entry may name no platform. It comes last, and `check_platform` then reads its config.
        named = [entry for entry in entries if _fits(_platform_of(entry), platform)]
        named.sort(key=lambda entry: _parts(_platform_of(entry)) != _parts(platform))
        candidates = named or [entry for entry in entries if not _platform_of(entry)]
    offered = ", ".join(dict.fromkeys(filter(None, map(_platform_of, entries)))) or "none"
    if not candidates:
        raise UsageError(
            f"the index has no image for --platform {platform}; it offers: {offered}",
            "Choose one of those with --platform.",
        )
    held = (raw for entry in candidates if (raw := _fetched(entry, fetch)) is not None)
    if (first := next(held, None)) is None:
        raise SurroundingsError(
            f"the index lists {offered}, but this copy holds no manifest for --platform {platform}",
            "Choose the platform that was saved with --platform, or read the image from its registry.",
        )
    return [first, *held] if platform == "all" else [first]


def make_index(images: Sequence[Image]) -> tuple[Descriptor, bytes]:
    """An index of the images, in their own media-type family."""
    is_docker = all(image.descriptor.media_type == DOCKER_MANIFEST for image in images)
    media_type = DOCKER_INDEX if is_docker else OCI_INDEX
    keys = ("architecture", "os", "os.version", "os.features", "variant")
    entries = [
        {**image.descriptor.to_json(), "platform": {k: image.config[k] for k in keys if image.config.get(k)}}
        for image in images
    ]
    raw = encode_index(entries, media_type)
    return Descriptor.of(media_type, raw), raw
