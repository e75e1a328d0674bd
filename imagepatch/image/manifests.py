"""Manifests, configs and indexes: checked once on the way in, so that later code can rely on their shape."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.model import (
    DOCKER_INDEX,
    DOCKER_MANIFEST,
    MAX_MANIFEST_BYTES,
    OCI_INDEX,
    OCI_MANIFEST,
    Blobs,
    Descriptor,
    Image,
)
from imagepatch.support import sha256

MAX_INDEX_DEPTH = 8
MAX_INDEX_ENTRIES = 1000

Fetch = Callable[[Descriptor], bytes | None]
"""The bytes of an index entry; None where the store left them out, as saved archives do."""

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_DOCUMENT_TYPES = (OCI_MANIFEST, DOCKER_MANIFEST, OCI_INDEX, DOCKER_INDEX)
_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
    "application/octet-stream",  # written by Docker 1.10
)
_LAYER_TYPE = re.compile(
    r"application/vnd\.(oci\.image\.layer\.(nondistributable\.)?v1|docker\.image\.rootfs\.(foreign\.)?diff)"
    r"\.tar([.+](gzip|zstd))?"
)
_ARCHITECTURE_ALIASES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}
_DEFAULT_VARIANTS = {"amd64": "v1", "arm64": "v8", "arm": "v7"}
_COPY_AGAIN = "Check the reference, and copy or push the image again."


def _require(holds: object, document: str, problem: str) -> None:
    if not holds:
        raise SurroundingsError(f"the image's {document} is corrupt: {problem}", _COPY_AGAIN)


def _parse_object(raw: bytes, document: str) -> dict[str, Any]:
    try:
        parsed = json.loads(raw.decode())
    except (ValueError, RecursionError):
        parsed = None
    _require(isinstance(parsed, dict), document, "it is not a JSON object")
    return dict(parsed)


def _is_digest(value: object) -> bool:
    return isinstance(value, str) and _DIGEST.fullmatch(value) is not None


def _is_list_of(value: object, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _is_text_map(value: object) -> bool:
    return isinstance(value, dict) and _is_list_of(list(value.values()), str)


def _check_descriptor(fields: Any, name: str) -> None:
    _require(isinstance(fields, dict), "manifest", f"{name} is missing, or no object")
    _require(_is_digest(fields.get("digest")), "manifest", f"{name} has no SHA-256 digest")
    _require(
        type(fields.get("size")) is int and 0 <= fields["size"] < 1 << 63, "manifest", f"{name} has no size"
    )
    _require(isinstance(fields.get("mediaType", ""), str), "manifest", f"{name} has a bad media type")
    _require(_is_text_map(fields.get("annotations") or {}), "manifest", f"{name} has bad annotations")
    _require(isinstance(fields.get("platform") or {}, dict), "manifest", f"{name} has a bad platform")


def parse_manifest(raw: bytes) -> dict[str, Any]:
    """An image manifest or an index, with every descriptor in it checked."""
    if len(raw) > MAX_MANIFEST_BYTES:
        raise SurroundingsError(
            f"the image's manifest is over the limit of {MAX_MANIFEST_BYTES >> 20} MiB", _COPY_AGAIN
        )
    manifest = _parse_object(raw, "manifest")
    if manifest.get("schemaVersion") == 1:
        raise SurroundingsError(
            "the image has a schema 1 manifest, which is obsolete and names no config",
            "Convert it with `skopeo copy --format v2s2`, and pin the copy.",
        )
    _require(manifest.get("schemaVersion") == 2, "manifest", "`schemaVersion` is not 2")
    # Programs disagree on a document that could be read as either kind, so one digest would name two images.
    holds_images = "manifests" in manifest
    _require(not (holds_images and "layers" in manifest), "manifest", "it has both `manifests` and `layers`")
    fitting_types = (OCI_INDEX, DOCKER_INDEX) if holds_images else (OCI_MANIFEST, DOCKER_MANIFEST)
    media_type = manifest.get("mediaType", fitting_types[0])
    _require(media_type in fitting_types, "manifest", f"its content is not of type {media_type!r:.100}")
    key = "manifests" if holds_images else "layers"
    if key in manifest and manifest[key] is None:  # how Go writes an empty list
        manifest[key] = []
    _require(isinstance(manifest.get(key), list), "manifest", f"it has no list of `{key}`")
    for number, fields in enumerate(manifest[key]):
        _check_descriptor(fields, f"`{key}[{number}]`")
    if not holds_images:
        _check_descriptor(manifest.get("config"), "`config`")
    return manifest


def is_index(raw: bytes) -> bool:
    return "manifests" in parse_manifest(raw)


def _check_media_types(manifest: dict[str, Any]) -> None:
    config_type = manifest["config"].get("mediaType") or _CONFIG_TYPES[0]
    if config_type not in _CONFIG_TYPES:
        raise SurroundingsError(
            f"this is an artifact of type {config_type:.100}, not a container image", "Check the reference."
        )
    for layer in manifest["layers"]:
        if layer.get("mediaType") and not _LAYER_TYPE.fullmatch(layer["mediaType"]):
            raise SurroundingsError(
                f"layer {layer['digest']} is of type {layer['mediaType']:.100}, which is no readable tar",
                "Use a copy of the image with gzip, zstd or plain layers, and no encryption.",
            )


def _check_config(config: dict[str, Any], layer_count: int) -> None:
    rootfs = config.get("rootfs")
    diff_ids: Any = (rootfs.get("diff_ids") or []) if isinstance(rootfs, dict) else None
    _require(isinstance(diff_ids, list) and all(map(_is_digest, diff_ids)), "config", "it has no diff IDs")
    problem = f"it has {len(diff_ids)} diff IDs for {layer_count} layers"
    _require(len(diff_ids) == layer_count, "config", problem)
    _require(_is_list_of(config.get("history") or [], dict), "config", "`history` is no list of objects")
    for key in ("os", "architecture", "variant"):
        _require(isinstance(config.get(key) or "", str), "config", f"`{key}` is not text")
    settings = config.get("config") or {}
    _require(isinstance(settings, dict), "config", "`config` is no object")
    _require(_is_text_map(settings.get("Labels") or {}), "config", "`Labels` is no map of text")
    for key in ("Env", "Entrypoint", "Cmd"):
        _require(_is_list_of(settings.get(key) or [], str), "config", f"`{key}` is no list of text")
    for key in ("User", "WorkingDir"):
        _require(isinstance(settings.get(key) or "", str), "config", f"`{key}` is not text")


def validated_image(raw_manifest: bytes, raw_config: bytes, blobs: Blobs) -> Image:
    manifest = parse_manifest(raw_manifest)
    config = config_of(manifest)
    _check_media_types(manifest)
    _check_content(config, raw_config, "config")
    _check_config(_parse_object(raw_config, "config"), len(manifest["layers"]))
    return Image(raw_manifest, raw_config, blobs)


def _check_content(descriptor: Descriptor, content: bytes, document: str) -> None:
    _require(sha256(content) == descriptor.digest, document, f"its digest is not {descriptor.digest}")
    _require(len(content) == descriptor.size, document, f"its size is not {descriptor.size}")


def _platform_parts(platform: str) -> tuple[str, str, str]:
    system, architecture, variant = [*platform.lower().split("/", 2), "", ""][:3]
    architecture = _ARCHITECTURE_ALIASES.get(architecture, architecture)
    return system, architecture, variant or _DEFAULT_VARIANTS.get(architecture, "")


def _fits(offered: str, wanted: str) -> bool:
    """A platform asked for without a variant takes any."""
    compared = 3 if wanted.count("/") > 1 else 2
    return _platform_parts(offered)[:compared] == _platform_parts(wanted)[:compared]


def runs_on(platform: str, engine_platform: str) -> bool:
    """Engines take an image that names no system or no architecture for one of their own."""
    pairs = zip(_platform_parts(platform)[:2], _platform_parts(engine_platform)[:2], strict=True)
    return "/" not in platform or all(part == own for part, own in pairs)


def _platform_of(entry: dict[str, Any]) -> str:
    fields = entry.get("platform") or {}
    return "/".join(str(fields[key]) for key in ("os", "architecture", "variant") if fields.get(key))


def _is_runnable(entry: dict[str, Any]) -> bool:
    """Builders list attestations and signatures beside the images."""
    return (
        _platform_of(entry) != "unknown/unknown"
        and "vnd.docker.reference.type" not in (entry.get("annotations") or {})
        and entry.get("artifactType", _CONFIG_TYPES[0]) in _CONFIG_TYPES
        and (entry.get("mediaType") or OCI_MANIFEST) in _DOCUMENT_TYPES
    )


def _fetched(entry: dict[str, Any], fetch: Fetch) -> bytes | None:
    descriptor = Descriptor.from_json(entry)
    _require(descriptor.size <= MAX_MANIFEST_BYTES, "index", "it names a manifest over the limit of 4 MiB")
    raw = fetch(descriptor)
    if raw is not None:
        _check_content(descriptor, raw, "manifest")
    return raw


def _image_entries(raw_index: bytes, fetch: Fetch, seen: set[str], depth: int) -> Iterator[dict[str, Any]]:
    """The images under an index, through any nested ones."""
    _require(depth < MAX_INDEX_DEPTH, "index", f"it nests more than {MAX_INDEX_DEPTH} indexes")
    for entry in filter(_is_runnable, parse_manifest(raw_index).get("manifests", [])):
        key = f"{entry['digest']} {_platform_of(entry)}"
        if key in seen:
            continue
        seen.add(key)
        _require(len(seen) <= MAX_INDEX_ENTRIES, "index", f"it has more than {MAX_INDEX_ENTRIES} entries")
        if entry.get("mediaType") not in (OCI_INDEX, DOCKER_INDEX):
            yield entry
        elif (nested := _fetched(entry, fetch)) is not None:
            yield from _image_entries(nested, fetch, seen, depth + 1)


def select_platforms(raw_index: bytes, platform: str, fetch: Fetch) -> list[bytes]:
    """The raw manifest for a platform, or one for each platform that the store holds when it is `all`."""
    entries = list(_image_entries(raw_index, fetch, set(), 0))
    if platform == "all":
        candidates = list({entry["digest"]: entry for entry in entries}.values())
    else:
        # An entry may name no platform. It comes last, and `check_platform` then reads its config.
        named = [entry for entry in entries if _fits(_platform_of(entry), platform)]
        named.sort(key=lambda entry: _platform_parts(_platform_of(entry)) != _platform_parts(platform))
        candidates = named or [entry for entry in entries if not _platform_of(entry)]
    offered = ", ".join(dict.fromkeys(filter(None, map(_platform_of, entries)))) or "none"
    if not candidates:
        raise UsageError(
            f"the index has no image for --platform {platform}; it offers: {offered}",
            "Choose one of those with --platform.",
        )
    held = (raw for entry in candidates if (raw := _fetched(entry, fetch)) is not None)
    first = next(held, None)
    if first is None:
        raise SurroundingsError(
            f"the index lists {offered}, but this copy holds no manifest for --platform {platform}",
            "Choose the platform that was saved with --platform, or read the image from its registry.",
        )
    return [first, *held] if platform == "all" else [first]


def config_of(manifest: dict[str, Any]) -> Descriptor:
    _require("layers" in manifest, "manifest", "it is an index where an image was expected")
    return Descriptor.from_json(manifest["config"])


def check_platform(image: Image, platform: str) -> None:
    """Refuse an image that is not for the platform asked for, as a single manifest may be for any."""
    if image.config.get("os") == "windows":
        raise UsageError("the image is for Windows", "Only Linux images can be patched.")
    if platform != "all" and image.config.get("architecture") and not _fits(image.platform, platform):
        raise UsageError(
            f"the image is for {image.platform}, not {platform}",
            f"Pass --platform {image.platform} if that is the image you mean.",
        )


def make_index(images: Sequence[Image]) -> tuple[Descriptor, bytes]:
    """An index of the images, in their own media-type family."""
    is_docker = all(image.descriptor.media_type == DOCKER_MANIFEST for image in images)
    media_type = DOCKER_INDEX if is_docker else OCI_INDEX
    keys = ("architecture", "os", "os.version", "os.features", "variant")
    entries = [
        {**image.descriptor.to_json(), "platform": {k: image.config[k] for k in keys if image.config.get(k)}}
        for image in images
    ]
    raw = encode_json({"schemaVersion": 2, "mediaType": media_type, "manifests": entries})
    return Descriptor.of(media_type, raw), raw


def encode_json(document: dict[str, Any]) -> bytes:
    """The one spelling of a document that this program writes, since its bytes decide a digest."""
    return json.dumps(document, separators=(",", ":")).encode()
