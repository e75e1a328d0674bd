"""A client for OCI registries. `client.py` is the way in."""
