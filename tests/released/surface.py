"""Everything that a program can rely on, found by using the package as one would.

Each fact has a name and a list of words. A later release may add facts and words, and may remove none.
This file uses only the public interface, so that it runs against any release.
"""

import contextlib
import inspect
import io
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import typer.main

import tuner
from tuner.cli.main import app, main

HERE = Path(__file__).parent
TEMPLATES = ("plain", "sharing")
QUICK = {"effort": "quick", "baselines": False}
# `load` returns its kernel and its launcher, whose parts belong to the internal modules.
OPAQUE = {"kernel": ("name", "identifier", "description", "entry", "folder", "fingerprint"), "launcher": ()}
OPAQUE["export"] = ("path", "files", "notes", "verified", "selection_files")  # The rest is any Path's.


def copy_templates():
    for name in TEMPLATES:
        shutil.copytree(HERE / name, name, ignore=shutil.ignore_patterns("__pycache__"))


def run_json(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([*map(str, arguments), "--json"])
    document = json.loads(out.getvalue())
    assert "error" not in document, document
    return document


def functions():
    """Names, and each parameter with its default. One that can be passed by position has that too."""
    facts = {"names": list(tuner.__all__)}
    callables = {name: getattr(tuner, name) for name in tuner.__all__ if name.islower()}
    callables |= {f"Listener.{name}": value for name, value in vars(tuner.Listener).items() if name[0] != "_"}
    for name, function in callables.items():
        facts[f"parameters of {name}"] = [
            _parameter(position, parameter)
            for position, parameter in enumerate(inspect.signature(function).parameters.values())
        ]
    facts["bases of BadInput"] = [base.__name__ for base in tuner.BadInput.__mro__]
    return facts


def _parameter(position, parameter):
    text = str(parameter.replace(annotation=parameter.empty))
    return f"{position}:{text}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else text


def flags():
    root = typer.main.get_command(app)
    return {
        f"flags of {name}": [word for option in command.params for word in (*option.opts, *option.secondary_opts)]
        for name, command in {"tuner": root, **root.commands}.items()
    }


def built_in_kernels():
    """Knob values, presets and the exported signatures."""
    facts = {}
    for listed in run_json("list"):
        name = listed["name"]
        kernel = run_json("list", name)
        facts[f"knobs of {name}"] = [f"{knob}={value}" for knob, values in kernel["knobs"].items() for value in values]
        facts[f"presets of {name}"] = [f"{preset}: {variant}" for preset, variant in kernel["presets"].items()]
        facts[f"signatures of {name}"] = _signatures(tuner.export(name, arch="sm_90"))
    return facts


def _signatures(header):
    declared = re.findall(rf"cudaError_t {header.stem}\w*\([^)]*\)(?= \{{)", header.read_text())
    assert declared
    return [" ".join(text.split()) for text in declared]


def returned_fields():
    """The attributes of what each function returns, and of what those hold."""
    facts = defaultdict(set)

    class Recorder(tuner.Listener):
        def progress(self, progress):
            _attributes("Listener.progress", progress, facts)

    Path("in").write_bytes(bytes(range(256)) * 16)
    returned = {
        "tune": tuner.tune("./sharing", listener=Recorder(), **QUICK),
        "bench": tuner.bench("./sharing", "best", energy=True),
        "best": tuner.best("./sharing"),
        "check": tuner.check("./sharing"),
        "compare": tuner.compare(1, 2),
        "profile": tuner.profile("./sharing", top=2),
        "export": tuner.export("./sharing"),
        "import_files": tuner.import_files(tuner.export("./sharing", format="results"), workspace="other"),
        "tune_transfer": tuner.tune_transfer("./sharing"),
        "run": tuner.run("./sharing", "in", "out"),
        "load": tuner.load("./sharing"),
    }
    for name, value in returned.items():
        _attributes(name, value, facts)
    facts["columns of trials"] = set(tuner.trials("./sharing").columns)
    return facts


def _attributes(path, value, facts):
    if isinstance(value, Mapping):
        value = list(value.values())
    if type(value) in (list, tuple):
        for item in value:
            _attributes(f"{path}[]", item, facts)
    elif type(value).__module__.startswith("tuner.") and not isinstance(value, str):
        for name in OPAQUE.get(path.rpartition(".")[2], dir(value)):
            if not name.startswith("_") and hasattr(value, name):
                facts[f"fields of {path}"].add(name)
                _attributes(f"{path}.{name}", getattr(value, name), facts)


def json_keys():
    """The keys that each command prints with --json, and those of a cubin's manifest."""
    Path("in").write_bytes(bytes(range(256)) * 16)
    commands = [
        "new fresh", "list", "list ./plain:plain", "list aes128-ctr", "check ./plain:plain", "doctor",
        "tune ./sharing --effort quick", "tune ./sharing --transfer",
        "bench ./sharing best --energy", "best ./sharing", "best ./sharing --all", "runs", "profile ./sharing --top 2",
        "report ./sharing", "report --against 1 --run 3", "export ./sharing", "export ./sharing --format results",
        "import results/sharing.jsonl --workspace other", "run ./sharing in out",
    ]  # fmt: skip
    facts = {f"keys of {command}": set(_keys(run_json(*command.split()))) for command in commands}
    for kernel in ("./plain:plain", "./sharing"):
        cubin = tuner.export(kernel, "default", format="cubin", arch="sm_90")
        facts[f"keys of the manifest of {kernel}"] = set(_keys(json.loads(cubin.with_suffix(".json").read_text())))
        facts[f"signatures of {kernel}"] = _signatures(tuner.export(kernel, "default", arch="sm_90"))
    return facts


def _keys(document, path=""):
    if isinstance(document, list):
        for item in document:
            yield from _keys(item, f"{path}[]")
    elif isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            yield from _keys(value, f"{path}.{key}")


PARTS = (functions, flags, built_in_kernels, returned_fields, json_keys)
