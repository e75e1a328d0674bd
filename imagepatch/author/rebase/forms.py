"""The form that a carried recipe gains: which bases it is for, and what shows that upstream has a fix."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
from packaging.version import Version

from imagepatch.author.draft import Keys
from imagepatch.author.rebase.carrying import Carry, new_places, still_there
from imagepatch.author.rebase.edits import as_keys, is_open_ended
from imagepatch.author.rebase.trees import Tree
from imagepatch.errors import UsageError
from imagepatch.formats import Carried
from imagepatch.plan import form_for, is_python, is_unclear, unmet_requirements, why_not
from imagepatch.recipe import ConditionSection, FileAssertion, PackageRange, Recipe, make_condition
from imagepatch.rewrite import Assertion
from imagepatch.rewrite.merge import Placed, differing_signs

MOST_SIGNS_TRIED = 40


class FormWriter:
    """A condition must say the same before the recipe and after the whole stack, where an audit asks it."""

    def __init__(self, carry: Carry, loaded: Recipe, old_end: Tree, new_end: Tree) -> None:
        self._carry, self._loaded = carry, loaded
        self._old = [carry.old, old_end.seen_by(loaded.python)]
        self._new = [carry.new, new_end.seen_by(loaded.python)]

    def form(self) -> Keys | None:
        """None if the recipe needs none. Without `when` if nothing tells the two bases apart."""
        carry, document = self._carry, self._carry.recipe.document
        signs = [self._signs(each) for each in carry.dropped]
        shown = list({str(each): each for found in signs for each in found}.values())
        is_upstream = carry.is_declared_fixed or (bool(carry.dropped) and _changes_nothing(carry))
        # What no pattern vouches for is known of this one version only.
        # Nor can one vouch for the places that a later base adds to an edit that is left out.
        in_force = [] if is_upstream else [step.edit for _, step in carry.edits]
        left_out = (x for x in carry.recipe.edits if is_open_ended(x) and x.edit not in in_force)
        is_sure = all(signs) and carry.changes and not (carry.dropped and any(left_out))
        keys: dict[str, Any] = {"when": self._when(is_pinned=not is_sure)}
        keys["requires"] = self._requires()
        keys["fixed_when"] = (shown or keys["when"]) if is_upstream else self._fixed_when()
        keys["env"] = document.env
        keys["edits"] = as_keys(document.edits if is_upstream else [section for section, _ in carry.edits])
        keys["asserts"] = self._moved(carry.recipe.asserts) + shown * (not is_upstream)
        steps = carry.recipe.edits if is_upstream else [step for _, step in carry.edits]
        allowed = (x for entry in as_keys(document.allow) for x in self._allow_entries(entry))
        keys["allow"] = [entry for entry in allowed if any(step.covers(entry["file"]) for step in steps)]
        keys |= carry.decided or {}
        chosen = _own_keys(form_for(self._loaded, carry.new.environment))
        if all(keys[key] == value for key, value in chosen.items()) and not carry.problem:
            return None
        # An assertion that names no file cannot be inherited by other edits.
        inherited = _own_keys(self._loaded)
        stated = {
            key for key in ("asserts", "fixed_when") if keys[key] and keys["edits"] != inherited["edits"]
        }
        return {key: value for key, value in keys.items() if value != inherited.get(key, []) or key in stated}

    def _when(self, is_pinned: bool) -> list[Keys]:
        for package in self._carry.packages:
            old, new = (trees[0].version_of(package) for trees in (self._old, self._new))
            if old and new:
                named = [
                    each
                    for form in self._loaded.forms
                    for each in form.when
                    if isinstance(each, PackageRange)
                ]
                edges = [Version(x) for each in named for x in re.findall(r"\d[\w.!]*\w|\d", each.specifier)]
                is_pinned |= any(str(each).startswith(f"{package}==") for each in self._carry.recipe.when)
                # An open range would take over any later base that an earlier form serves.
                is_latest = not is_pinned and all(new > each for each in (old, *edges))
                condition: Keys = {"package": package, "version": f"{'>=' if is_latest else '=='}{new}"}
                if _tells_apart(condition, self._new, self._old):
                    return [condition]
        if lasting := self._telling(self._new, self._old):
            return lasting
        self._carry.when_built = self._telling(self._new[1:], self._old)
        return self._telling(self._new[:1], self._old) or self._telling(self._new[:1], self._old[:1])

    def _telling(self, these: Sequence[Tree], those: Sequence[Tree]) -> list[Keys]:
        """A pattern that holds of these trees and of none of those, preferably in the recipe's files."""
        own = [*(each.target.file for each in self._carry.changes), *sorted(self._carry.files)]
        others = (file for each in own[:1] for file in these[0].release.search(each, ""))
        for file in chain(dict.fromkeys(own), others):
            old, new = those[0].release.read(file), these[0].release.read(file)
            signs = differing_signs(old, new, is_python(file, new)) if new and new != old else iter(())
            for sign in islice(signs, MOST_SIGNS_TRIED):
                if _tells_apart(_keys_of(file, sign), these, those):
                    return [_keys_of(file, sign)]
        return []

    def _signs(self, change: Placed) -> list[Keys]:
        """That the new base has the fixed code and lacks the old, where the unpatched old base differs."""
        found: list[Keys] = []
        for lacks in (False, True):
            signs = (_keys_of(change.target.file, each) for each in change.signs if each.lacks is lacks)
            telling = (
                x
                for x in islice(signs, MOST_SIGNS_TRIED)
                if _holds(x, self._new) and not _holds(x, self._old[:1])
            )
            found += islice(telling, 1)
        return found

    def _requires(self) -> dict[str, str]:
        requires = dict(self._carry.recipe.document.requires)
        for wanted, _ in unmet_requirements(self._carry.recipe, self._carry.new.environment):
            if version := self._carry.new.version_of(wanted.package):
                requires[wanted.package] = f"=={version}"
        return requires

    def _fixed_when(self) -> list[Keys]:
        carry, conditions = self._carry, self._carry.recipe.fixed_when
        pairs = zip(conditions, self._moved(conditions), strict=True)
        return [still_there(each, carry.changes, carry.new) or keys for each, keys in pairs]

    def _moved(self, conditions: Sequence[FileAssertion | PackageRange]) -> list[Keys]:
        """Each about the place where its code is now, unless it holds as it is."""
        moved = []
        for condition in conditions:
            keys = condition.canonical
            places = new_places(self._carry.changes, keys.get("file"), keys.get("in", ""))
            options = [keys | {"file": file} | ({"in": scope} if scope else {}) for file, scope in places]
            moved.append(
                next((x for x in (keys, *options) if _holds(x, self._new[1:])), keys) if options else keys
            )
        return moved

    def _allow_entries(self, entry: dict[str, str]) -> Iterator[dict[str, str]]:
        finding, has_scope, scope = entry["finding"].partition(" in ")
        file, scope = next(new_places(self._carry.changes, entry["file"], scope), (entry["file"], scope))
        yield entry | {"file": file, "finding": finding + has_scope + scope}


def _changes_nothing(carry: Carry) -> bool:
    has_work = any(each.verdict in (Carried.UNCHANGED, Carried.MERGED) for each in carry.report.changes)
    files = (carry.new.release.read(x) == carry.new_after.release.read(x) for x in carry.files)
    return not has_work and all(files)


def _own_keys(recipe: Recipe) -> dict[str, Any]:
    document = recipe.document
    return {
        "requires": document.requires,
        "fixed_when": [each.canonical for each in recipe.fixed_when],
        "env": document.env,
        "edits": as_keys(document.edits),
        "asserts": [each.canonical for each in recipe.asserts],
        "allow": as_keys(document.allow),
    }


def _keys_of(file: str, assertion: Assertion) -> Keys:
    return FileAssertion(file, assertion, "").canonical


def _tells_apart(condition: Keys, these: Sequence[Tree], those: Sequence[Tree]) -> bool:
    return _holds(condition, these) and not any(_holds(condition, [tree]) for tree in those)


def _holds(keys: Keys, trees: Iterable[Tree]) -> bool:
    try:
        section = msgspec.convert(keys, ConditionSection)
        condition = make_condition(section, [])
    except UsageError:  # Not every statement is a pattern.
        return False
    return not any(is_unclear(condition, x.environment) or why_not(condition, x.environment) for x in trees)
