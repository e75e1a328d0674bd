"""A client for OCI registries. `repository.py` is the way in."""
