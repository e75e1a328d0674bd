"""The text of deployment files: reading values out of it, and changing them in place."""
