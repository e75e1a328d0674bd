"""The places that hold images: registries, the engine, OCI layouts and archives."""
