"""Launching an exported cubin from its manifest alone, as a user's loader would."""

import json
import struct

import numpy as np

from tuner.compile.program import Binary, Function
from tuner.device.interface import Launch
from tuner.model.parameter import Tiling


def read(cubin):
    """The manifest, and the keys of each launch."""
    manifest = json.loads(cubin.with_suffix(".json").read_text())
    return manifest, manifest.get("launches", [manifest])


def _number(formula, names):
    return eval(formula.replace("/", "//"), {"ceil_div": lambda a, b: -(-a // b), **names})


def _module(device, cubin):
    return device.load(Binary(cubin.read_bytes(), (Function("", 0, 0, 0),)))


def _bytes_of(item, device, problem, parameters, addresses):
    """Of one parameter, or one field of a struct."""

    def numbers(key):
        return tuple(_number(formula, problem) for formula in item[key])

    def address_of(array):
        if array["kind"] == "scratch" and array["name"] not in addresses:
            addresses[array["name"]] = device.allocate(_number(array["count"], problem) * array["element_bytes"])
        return addresses[array["name"]]

    if item["kind"] == "struct":
        data = bytearray(item["bytes"])
        for field in item["fields"]:
            value = _bytes_of(field, device, problem, parameters, addresses)
            data[field["offset"] : field["offset"] + field["bytes"]] = value
        return bytes(data)
    if item["kind"] not in ("pointer", "tensor_map"):
        return parameters[item["name"]] if item["name"] in parameters else struct.pack("Q", address_of(item))
    address = address_of(item["array"]) + _number(item["byte_offset"], problem)
    if item["kind"] == "pointer":
        return struct.pack("Q", address)
    tiling = Tiling(
        item["data_type"],
        *map(numbers, ("global_dim", "global_strides", "box_dim", "element_strides")),
        swizzle=[0, 32, 64, 128].index(_number(item["swizzle_bytes"], problem)),
        l2_promotion=[0, 64, 128, 256].index(_number(item["l2_promotion_bytes"], problem)),
        oob_fill=int(item["oob_fill"] == "nan"),
    )
    encoded = device.tensor_map(tiling, address)
    return struct.pack("Q", device.keep_tensor_map(encoded)) if item["in_memory"] else encoded


def launch_of(device, cubin, problem, parameters, addresses, index=0, module=None):
    """`parameters` is bytes by name."""
    launch = read(cubin)[1][index]
    shared = launch["shared_bytes"]
    function = device.function(_module(device, cubin) if module is None else module, launch["entry"], shared)
    resident = device.resident_blocks(function, int(np.prod(launch["block"])), shared)
    names = {"sm_count": device.gpu.sm_count, "resident_blocks": resident, **problem}
    grid = tuple(_number(extent, names) for extent in launch["grid"])
    values = tuple(_bytes_of(item, device, names, parameters, addresses) for item in launch["parameters"])
    assert list(map(len, values)) == [item["bytes"] for item in launch["parameters"]]
    return Launch(function, grid, tuple(launch["block"]), shared, values)


def run_known_answer(device, cubin):
    """Whether it gives that answer."""
    manifest, launches = read(cubin)
    known, addresses = manifest["known_answer"], {}
    module = _module(device, cubin)
    parameters = {name: bytes.fromhex(text) for name, text in known["parameters"].items()}
    for item in manifest["arguments"]:
        if item["kind"] not in ("input", "inout", "output") and "symbol" not in item:
            continue
        name = item["name"]
        data = np.frombuffer(bytes.fromhex((known["outputs"] | known["inputs"] | known["parameters"])[name]), np.uint8)
        addresses[name] = device.variable(module, item["symbol"])[0] if "symbol" in item else device.allocate(data.size)
        device.upload(addresses[name], np.full_like(data, item["fill"] or 0) if item["kind"] == "output" else data)
    for index in range(len(launches)):
        device.launch(launch_of(device, cubin, known["problem"], parameters, addresses, index, module))
    return all(
        device.download(addresses[name], len(text) // 2).hex() == text for name, text in known["outputs"].items()
    )
