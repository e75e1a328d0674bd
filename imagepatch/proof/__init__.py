"""Proofs that run code: the interpreter check, probes and smoke requests."""

from imagepatch.proof.calls import CALL_SECONDS, call_of, source_of
from imagepatch.proof.checklist import IMPORTS, has_due_baseline
from imagepatch.proof.endpoint import prove_endpoint
from imagepatch.proof.executed import WatchedEdit
from imagepatch.proof.patched_recipe import ImageLoader, Level, PatchedFile, PatchedRecipe
from imagepatch.proof.run import Prover

__all__ = [
    "CALL_SECONDS",
    "IMPORTS",
    "ImageLoader",
    "Level",
    "PatchedFile",
    "PatchedRecipe",
    "Prover",
    "WatchedEdit",
    "call_of",
    "has_due_baseline",
    "prove_endpoint",
    "source_of",
]
