"""What each command does, from top to bottom. Only these modules join images, plans and proofs."""

from imagepatch.workflows.apply import apply_in_place, environment_of, unpacked_root
from imagepatch.workflows.audit import audit_images
from imagepatch.workflows.build import BuildOptions, build_image
from imagepatch.workflows.export import check_output, export_context
from imagepatch.workflows.plan import plan_images
from imagepatch.workflows.targets import WHEELS_PREFIX, open_target, read_serving_copy
from imagepatch.workflows.verify import VerifyOptions, verify_endpoint, verify_image

__all__ = [
    "WHEELS_PREFIX",
    "BuildOptions",
    "VerifyOptions",
    "apply_in_place",
    "audit_images",
    "build_image",
    "check_output",
    "environment_of",
    "export_context",
    "open_target",
    "plan_images",
    "read_serving_copy",
    "unpacked_root",
    "verify_endpoint",
    "verify_image",
]
