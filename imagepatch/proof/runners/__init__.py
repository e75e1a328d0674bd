"""Where the containers of a proof run. The proofs know only runner.py, which each runner fills in."""
