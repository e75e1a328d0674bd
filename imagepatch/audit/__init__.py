"""Whether images hold the fixes that they claim, or that a caller requires."""

from imagepatch.audit.attestations import NO_REGISTRY, Evidence, gather, unavailable
from imagepatch.audit.cyclonedx_report import cyclonedx
from imagepatch.audit.examine import Examination, add_test_results
from imagepatch.audit.fleet.service import Gap
from imagepatch.audit.running_containers import Container, SearchableContainer, platform_and_origin
from imagepatch.audit.scope import Scope, choose_scope
from imagepatch.audit.serving import Serving

__all__ = [
    "NO_REGISTRY",
    "Container",
    "Evidence",
    "Examination",
    "Gap",
    "Scope",
    "SearchableContainer",
    "Serving",
    "add_test_results",
    "choose_scope",
    "cyclonedx",
    "gather",
    "platform_and_origin",
    "unavailable",
]
