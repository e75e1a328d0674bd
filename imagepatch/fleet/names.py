"""Telling services apart, where several files or resources name them alike."""

from collections import defaultdict
from pathlib import Path

from imagepatch.fleet.service import LOOSE_PATCH, Gap, Service, Startup


def with_own_names(listed: list[Service]) -> list[Service]:
    """Two keep one name only where they run the same thing in the same way."""
    alike = defaultdict(list)
    for each in listed:
        if not each.laid_over:
            alike[each.name].append(each)
    merged = {(each.name, file) for each in listed for file in each.laid_over.split(", ")}
    forms: dict[str, list[object]] = defaultdict(list)
    named = []
    for service in listed:
        same = alike[service.name]
        defining = [each for each in same if each.gap is not Gap.FRAGMENT]
        files = {each.file for each in defining or same}
        shown = service
        if service.gap is Gap.FRAGMENT and service.file not in files and defining:
            # A file that only adds to a service leaves its image to the file that defines it.
            shown, file = defining[0], Path(service.file).name
            if service.startup != Startup() and (service.name, file) not in merged:
                shown = service = service._replace(problem=LOOSE_PATCH, laid_over=file)
        elif service.laid_over:
            shown = next((each for each in same if each.facts == service.facts), service)
        # Two hosts' files often name their services alike, and the point is to tell which one lacks a fix.
        name = f"{shown.file}:{shown.name}" if len(files) > 1 else shown.name
        name = f"{shown.name} ({shown.laid_over})" if shown.laid_over else name
        if shown.facts not in forms[name]:
            forms[name].append(shown.facts)
        number = forms[name].index(shown.facts) + 1
        named.append(service._replace(name=f"{name} #{number}" if number > 1 else name))
    return named
