"""Proofs that run code: the interpreter check, probes and smoke requests."""
