"""Whether images hold the fixes that they claim, or that a caller requires."""

from imagepatch.audit.attestations import evidence_of, evidence_of_pulled
from imagepatch.audit.deployed import DeployedFiles
from imagepatch.audit.examination import Examination
from imagepatch.audit.installed.comparison import Comparison
from imagepatch.audit.installed.history import History
from imagepatch.audit.installed.survey import Survey
from imagepatch.audit.scope import Scope, choose_scope
from imagepatch.audit.startups import startup_checks
from imagepatch.audit.vulnerabilities import identity_of

__all__ = [
    "Comparison",
    "DeployedFiles",
    "Examination",
    "History",
    "Scope",
    "Survey",
    "choose_scope",
    "evidence_of",
    "evidence_of_pulled",
    "identity_of",
    "startup_checks",
]
