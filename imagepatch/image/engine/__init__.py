"""The Docker or Podman engine: connecting to it, reading images from it and loading them into it."""
