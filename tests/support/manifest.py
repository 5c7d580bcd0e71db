"""Launching an exported cubin from its manifest alone, as a user's loader would."""

import json
import struct

import numpy as np

from tuner.compile.program import Binary, Function
from tuner.device.interface import Launch


def read(cubin):
    """The manifest, and the keys of each launch."""
    manifest = json.loads(cubin.with_suffix(".json").read_text())
    return manifest, manifest.get("launches", [manifest])


def launch_of(device, cubin, problem, parameters, addresses, index=0):
    """`parameters` is bytes by name."""
    parameters = parameters | {name: struct.pack("Q", address) for name, address in addresses.items()}
    launch = read(cubin)[1][index]
    binary = Binary(cubin.read_bytes(), (Function(launch["entry"], launch["registers"], 0, 0),))
    shared = launch["shared_bytes"]
    function = device.function(device.load(binary), launch["entry"], shared)
    resident = device.resident_blocks(function, int(np.prod(launch["block"])), shared)
    names = {"ceil_div": lambda a, b: -(-a // b), "sm_count": device.gpu.sm_count, "resident_blocks": resident}
    grid = tuple(eval(extent.replace("/", "//"), names | problem) for extent in launch["grid"])
    values = tuple(parameters[item["name"]] for item in launch["parameters"])
    assert list(map(len, values)) == [item["bytes"] for item in launch["parameters"]]
    return Launch(function, grid, tuple(launch["block"]), shared, values)


def run_known_answer(device, cubin):
    """Whether it gives that answer."""
    manifest, launches = read(cubin)
    known, addresses = manifest["known_answer"], {}
    parameters = {name: bytes.fromhex(text) for name, text in known["parameters"].items()}
    for item in (item for item in manifest["arguments"] if item["kind"] in ("input", "output")):
        data = np.frombuffer(bytes.fromhex(known[item["kind"] + "s"][item["name"]]), np.uint8)
        addresses[item["name"]] = device.allocate(data.size)
        device.upload(
            addresses[item["name"]], data if item["kind"] == "input" else np.full_like(data, item["fill"] or 0)
        )
    for index in range(len(launches)):
        device.launch(launch_of(device, cubin, known["problem"], parameters, addresses, index))
    return all(
        device.download(addresses[name], len(text) // 2).hex() == text for name, text in known["outputs"].items()
    )
