"""Launching an exported cubin from its manifest alone, as a user's loader would."""

import json
import struct

import numpy as np

from tuner.compile.program import Binary, Function
from tuner.device.interface import Launch


def read(cubin):
    manifest = json.loads(cubin.with_suffix(".json").read_text())
    return manifest, Binary(cubin.read_bytes(), (Function(manifest["entry"], manifest["registers"], 0, 0),))


def launch_of(device, cubin, problem, parameters, addresses):
    """`parameters` is bytes by name."""
    parameters = parameters | {name: struct.pack("Q", address) for name, address in addresses.items()}
    manifest, binary = read(cubin)
    shared = manifest["shared_bytes"]
    function = device.function(device.load(binary), manifest["entry"], shared)
    resident = device.resident_blocks(function, int(np.prod(manifest["block"])), shared)
    names = {"ceil_div": lambda a, b: -(-a // b), "sm_count": device.gpu.sm_count, "resident_blocks": resident}
    grid = tuple(eval(extent.replace("/", "//"), names | problem) for extent in manifest["grid"])
    assert [len(parameters[item["name"]]) for item in manifest["parameters"]] == [
        i["bytes"] for i in manifest["parameters"]
    ]
    return Launch(
        function, grid, tuple(manifest["block"]), shared, tuple(parameters[i["name"]] for i in manifest["parameters"])
    )


def run_known_answer(device, cubin):
    """Whether it gives that answer."""
    manifest, _ = read(cubin)
    known, addresses = manifest["known_answer"], {}
    parameters = {name: bytes.fromhex(text) for name, text in known["parameters"].items()}
    for item in (item for item in manifest["parameters"] if item["kind"] in ("input", "output")):
        data = np.frombuffer(bytes.fromhex(known[item["kind"] + "s"][item["name"]]), np.uint8)
        addresses[item["name"]] = device.allocate(data.size)
        device.upload(
            addresses[item["name"]], data if item["kind"] == "input" else np.full_like(data, item["fill"] or 0)
        )
    device.launch(launch_of(device, cubin, known["problem"], parameters, addresses))
    return all(
        device.download(addresses[name], len(text) // 2).hex() == text for name, text in known["outputs"].items()
    )
