"""The reference and the troubleshooting page, held to the code."""

import ast
import dataclasses
import inspect
import re
import typing
from pathlib import Path

import pytest
import typer.main
from conftest import query
from released import surface

import tuner
from tests.docs.pages import DOCS, blocks, quoted, rows, section
from tuner.cli.main import app

REFERENCE = DOCS / "reference.md"
COMMANDS = typer.main.get_command(app).commands
FUNCTIONS = {name: getattr(tuner, name) for name in tuner.__all__ if name.islower()}
# The keys of these objects are the user's own names, or those of other keys.
BY_NAME = r"\.(knobs|presets|problem|tags|variants|outcomes|origins|inputs|outputs|parameters)\.[^.]+$"


def named_in(heading):
    return set(quoted(section(REFERENCE, heading)))


def test_every_command_is_listed():
    listed = [quoted(row[0])[0].split()[1] for row in rows(section(REFERENCE, "Commands"))[2:]]
    assert sorted(listed) == sorted(COMMANDS)


def test_every_flag_is_listed_with_its_commands():
    listed = {
        (command, option.split()[0])
        for row in rows(section(REFERENCE, "Options"))
        for option in quoted(row[0])
        for command in (COMMANDS if row[1] == "all" else row[1].split(", "))
    }
    real = {
        (name, flag)
        for name, command in COMMANDS.items()
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
        if flag.startswith("-")
    }
    assert listed == real


def without_annotations(function):
    signature = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(inspect.Signature(parameters)).replace("'", '"')


def test_every_function_is_listed_with_its_signature():
    text = "".join(blocks(section(REFERENCE, "Python functions"), "text"))
    listed = dict(re.findall(r"^tuner\.(\w+)(.*)", text.replace("\n    ", " "), re.MULTILINE))
    assert listed == {name: without_annotations(function) for name, function in FUNCTIONS.items()}


def test_every_class_and_each_argument_of_the_decorator_is_explained():
    classes = {f"tuner.{name}" for name in tuner.__all__ if name not in FUNCTIONS}
    methods = {
        name + without_annotations(method).replace("self, ", "")
        for name, method in vars(tuner.Listener).items()
        if not name.startswith("_")
    }
    arguments = set(inspect.signature(tuner.autotune).parameters)
    assert (classes | methods | arguments) - named_in("Python functions") == set()


def fields_within(annotation, seen):
    """The names of a result's fields, and those of all that it holds."""
    if dataclasses.is_dataclass(annotation) and annotation not in seen:
        seen.add(annotation)
        hints = typing.get_type_hints(annotation)
        for field in dataclasses.fields(annotation):
            yield field.name
            yield from fields_within(hints[field.name], seen)
    for argument in typing.get_args(annotation):
        yield from fields_within(argument, seen)


@pytest.mark.parametrize(
    "name",
    ["tune", "best", "bench", "judge", "survey", "capture", "profile", "check", "run", "import_files", "tune_transfer"],
)
def test_every_field_of_a_result_is_named(name):
    fields = set(fields_within(inspect.signature(FUNCTIONS[name]).return_annotation, set()))
    assert fields
    assert fields - named_in("Results") == set()


@pytest.mark.slow
@pytest.mark.usefixtures("fake_ncu")
def test_every_json_key_and_column_is_named():
    surface.copy_templates()
    missing = set()
    for title, paths in surface.json_keys().items():
        if title.startswith("keys of"):
            named = named_in("The manifest of a cubin" if "manifest" in title else "Results")
            keys = {path.rpartition(".")[2] for path in paths if not re.search(BY_NAME, path)}
            missing |= {(title, key) for key in keys - named}
    columns = {re.sub(r"^knob_.*", "knob_NAME", name) for name in tuner.trials("./sharing").columns}
    assert (missing, columns - named_in("Results")) == (set(), set())


def test_every_table_column_and_view_is_named():
    tuner.import_files(tuner.export("transpose", format="results"))
    listed = {quoted(row[0])[0]: row for row in rows(section(REFERENCE, "The database")) if quoted(row[0])}
    kinds = dict(query("SELECT name, type FROM sqlite_master WHERE type != 'index'"))
    assert set(listed) == set(kinds)
    for table in (name for name, kind in kinds.items() if kind == "table"):
        columns = {column[1] for column in query(f"PRAGMA table_info({table})")}
        assert set(quoted(listed[table][2])) == columns - {"id", "setup", "run"}, table


def test_every_quoted_message_is_in_the_code():
    texts = "\n".join(
        node.value
        for path in Path(tuner.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    cells = [row[0] for row in rows((DOCS / "troubleshooting.md").read_text()) if row[0].startswith("`")]
    parts = [part.strip() for cell in cells for message in quoted(cell) for part in message.split("...")]
    assert parts
    assert [part for part in parts if part not in texts] == []


def test_the_packages_files_and_classes_in_the_internals_exist():
    package = Path(tuner.__file__).parent
    page = DOCS / "internals.md"
    headings = ("The packages", "One trial", "What a time belongs to", "Design decisions")
    names = {name for heading in headings for name in quoted(section(page, heading))}
    paths = {name for name in names if re.fullmatch(r"\w+/[\w/.]*", name)}
    assert paths
    roots = package, package / "doors" / "program", DOCS.parent
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
    source = "\n".join(path.read_text() for path in package.rglob("*.py"))
    classes = {name for name in names if re.fullmatch(r"[A-Z][a-z]\w+", name)}
    libraries = {"FileLock", "StridedMemoryView"}
    assert classes - set(re.findall(r"^(?:class |type )?(\w+)", source, re.MULTILINE)) == libraries
