"""Whether images hold the fixes that they claim, or that a caller requires."""

from imagepatch.audit.attestations import evidence_of, evidence_of_pulled
from imagepatch.audit.examination import Examination
from imagepatch.audit.fleet.service import Gap
from imagepatch.audit.scope import Scope, choose_scope
from imagepatch.audit.served_files import ServedFiles

__all__ = ["Examination", "Gap", "Scope", "ServedFiles", "choose_scope", "evidence_of", "evidence_of_pulled"]
