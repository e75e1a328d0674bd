"""Installed files that are not as their installer left them."""
