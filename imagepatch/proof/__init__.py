"""Proofs that run code: the interpreter check, probes and smoke requests."""

from imagepatch.proof.calls import CALL_SECONDS, call_of, source_of
from imagepatch.proof.checklist import IMPORTS, has_due_baseline
from imagepatch.proof.endpoint import prove_endpoint
from imagepatch.proof.patched_recipe import ImageLoader, Level, PatchedFile, PatchedRecipe
from imagepatch.proof.prover import Prover
from imagepatch.proof.recording import WatchedEdit
from imagepatch.proof.runners.kubernetes.cluster import Cluster
from imagepatch.proof.runners.kubernetes.template import Template, read_template

__all__ = [
    "CALL_SECONDS",
    "IMPORTS",
    "Cluster",
    "ImageLoader",
    "Level",
    "PatchedFile",
    "PatchedRecipe",
    "Prover",
    "Template",
    "WatchedEdit",
    "call_of",
    "has_due_baseline",
    "prove_endpoint",
    "read_template",
    "source_of",
]
