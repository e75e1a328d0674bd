"""What each command does, from top to bottom. Only these modules join images, plans and proofs.

Each workflow is a front door of its own, so that a command imports no other. `steps/` is private.
"""
