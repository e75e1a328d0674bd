"""Source rewriting, bytes in and bytes out. Knows nothing of images."""
