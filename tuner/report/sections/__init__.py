"""A file a section, found by being here. Each has its PLACE in the report, and `build`: from a summary to a section,
or to None where it has nothing to say."""

import importlib
import pkgutil

from tuner.report.document import Section
from tuner.report.summary import Summary


def all_sections(summary: Summary) -> list[Section]:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    built = (module.build(summary) for module in sorted(modules, key=lambda module: module.PLACE))
    return list(filter(None, built))
