"""Container images and the stores that hold them. Knows nothing of Python."""

from imagepatch.image.cache import SECTIONS, Cache, parse_size
from imagepatch.image.derived_image import derive, with_oci_types
from imagepatch.image.destinations import Destinations, preflight, publish, push_untagged
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.layers.tar_writer import stream_tar, write_tar
from imagepatch.image.location import InEngine, InRegistry, parse_location
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.platforms import runs_on
from imagepatch.image.reference import DIGEST, Reference, parse_reference
from imagepatch.image.stores.all_stores import Stores
from imagepatch.image.stores.registry.referrers import attach, list_referrers
from imagepatch.image.stores.registry.repository import Repository
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.writer import is_complete

__all__ = [
    "DIGEST",
    "SECTIONS",
    "Cache",
    "Descriptor",
    "Destinations",
    "Image",
    "ImageFiles",
    "InEngine",
    "InRegistry",
    "Reference",
    "Repository",
    "Source",
    "Stores",
    "attach",
    "derive",
    "is_complete",
    "list_referrers",
    "parse_location",
    "parse_reference",
    "parse_size",
    "preflight",
    "publish",
    "push_untagged",
    "runs_on",
    "stream_tar",
    "with_oci_types",
    "write_tar",
]
