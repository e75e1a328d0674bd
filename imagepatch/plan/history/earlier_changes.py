"""Files that somebody changed before a recipe did. A build rewrites their RECORD rows, the only evidence."""

from imagepatch.formats import already_differed
from imagepatch.plan.result import Plan
from imagepatch.python_env import Environment, already_changed
from imagepatch.support import content_at


def note_earlier_changes(plan: Plan) -> None:
    base = plan.workspace.files.base
    seen: set[str] = set()
    for planned in plan.recipes:
        found = {
            file.path: file.before
            for file in planned.files
            if file.path in plan.changes
            and file.path not in seen
            and not file.unread_digest
            and file.before == content_at(base, file.path)
        }
        seen.update(found)
        environment = Environment(base, plan.workspace.launch, planned.recipe.python)
        planned.differed = already_changed(environment, found)
        planned.report.warnings += (
            f"{already_differed(path)}. `imagepatch diff` on the base lists such files."
            for path in planned.differed
        )
