"""Giving every service of a fleet its fixes. `run.py` reads from top to bottom as one rollout."""

from imagepatch.workflows.rollout.planning import FleetChoice
from imagepatch.workflows.rollout.recipes import load_fleet_recipes
from imagepatch.workflows.rollout.run import RolloutOptions, preview, roll_out

__all__ = ["FleetChoice", "RolloutOptions", "load_fleet_recipes", "preview", "roll_out"]
