"""Tuning a template whose `flaw` knob makes variants wrong, and seeing which of them is shipped."""

import json

import pytest

import tuner

QUICK = {"energy": False, "profile": False}


class Notes(tuner.Listener):
    text = ""

    def note(self, text):
        self.text += text + "\n"


class CtrlC(Notes):
    def step(self, text):
        if text.startswith("Finals"):
            raise KeyboardInterrupt


def tune(template, flaws, *settings, **options):
    """What the run said."""
    listener = options.setdefault("listener", Notes())
    defaults = [one for one in ("threads=64", "unroll=1") if not any(s.startswith(one[:6]) for s in settings)]
    tuner.tune(template, settings=[f"flaw={flaws}", *defaults, *settings], **QUICK | options)
    return listener.text


def interrupt(template, flaws, **options):
    with pytest.raises(KeyboardInterrupt):
        tune(template, flaws, listener=CtrlC(), **options)


def flaw_of(text):
    return text.partition("flaw=")[2].partition(",")[0]


def shipped(template, **options):
    """The flaw that each way out gives."""
    header = tuner.export(template, output="out/", **options).read_text().partition("// Variant 0")[2]
    manifest = json.loads(tuner.export(template, format="cubin", **options).with_suffix(".json").read_text())
    ways = header, manifest["variant"], tuner.load(template, **options).variant, tuner.best(template, **options).variant
    return set(map(flaw_of, ways))
