"""Container images and the stores that hold them. Knows nothing of Python."""

from imagepatch.image.cache import SECTIONS, Cache, parse_size
from imagepatch.image.derived_image import derive
from imagepatch.image.destinations import Destinations, Published, preflight, publish
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.layers.tar_writer import write_tar
from imagepatch.image.location import InEngine, InRegistry, parse_location
from imagepatch.image.manifests import is_index, parse_manifest, runs_on
from imagepatch.image.model import OCI_INDEX, Descriptor, Image
from imagepatch.image.reference import DIGEST, Reference, parse_reference
from imagepatch.image.stores.all_stores import Source, Stores
from imagepatch.image.stores.registry.repository import Repository
from imagepatch.image.stores.source import images_under

__all__ = [
    "DIGEST",
    "OCI_INDEX",
    "SECTIONS",
    "Cache",
    "Descriptor",
    "Destinations",
    "Image",
    "ImageFiles",
    "InEngine",
    "InRegistry",
    "Published",
    "Reference",
    "Repository",
    "Source",
    "Stores",
    "derive",
    "images_under",
    "is_index",
    "parse_location",
    "parse_manifest",
    "parse_reference",
    "parse_size",
    "preflight",
    "publish",
    "runs_on",
    "write_tar",
]
