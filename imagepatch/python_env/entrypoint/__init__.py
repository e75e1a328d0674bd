"""Which Python a container starts, worked out from its ENTRYPOINT and CMD without running them."""
