"""A recipe's `env`: whether the server will start with those values."""

from collections.abc import Iterator, Mapping

from imagepatch.errors import escaped
from imagepatch.formats import Check, not_run
from imagepatch.python_env import UNKNOWN, Environment

VARIABLES_HOLD = "the server starts with the recipe's variables"


def why_not_set(env: Mapping[str, str], environment: Environment) -> str | None:
    """A value that is not the recipe's is never shown: a deployment may have put a secret there."""
    for name, value in env.items():
        if (found := environment.launch.env.get(name)) != value:
            state = "not set" if found is None else "set to another value"
            return f"{name} is {state}, and must be `{escaped(value)}`"
        others = _other_values(name, value, environment)
        if len(others) == len(environment.starts) and not any(UNKNOWN in each for each in others):
            return f"the start command changes {name} before Python runs, and it must be `{escaped(value)}`"
    return None


def doubts_about(recipe: str, env: Mapping[str, str], environment: Environment) -> Iterator[Check]:
    for name, value in env.items():
        if _other_values(name, value, environment):
            yield not_run(f"the server sees {name}", "the start command may change it", recipe)


def _other_values(name: str, value: str, environment: Environment) -> list[str]:
    """What each way of starting makes of it. A script may add folders to a search path."""
    seen = (start.process.env.get(name, "") for start in environment.starts)
    return [
        each for each in seen if each != value and not (name.endswith("PATH") and f":{value}:" in f":{each}:")
    ]
