"""A tensor map's rules say what the encoder will, with no device."""

import ctypes
import random

import numpy as np
import pytest
from emulator.device import EmulatedDevice

from tuner.device.interface import LaunchRefused
from tuner.errors import BadInput
from tuner.model.arguments import Argument, Kind
from tuner.model.elements import ELEMENT_TYPES
from tuner.model.expr import Expr
from tuner.model.parameter import Address, Tiling
from tuner.model.tensor_map import TensorMap


def expressions(*texts):
    return tuple(Expr(str(text)) for text in texts)


def matrix(element="float", shape=("m", "k")):
    return Argument("a", Kind.INPUT, ELEMENT_TYPES[element], Expr("m * k"), expressions(*shape))


def test_axes_are_turned_and_strides_become_bytes():
    folded = TensorMap(
        "a_map",
        "a",
        box=expressions(1, 1, "BK // 64", "BM", 64),
        shape=expressions(1, 1, "k // 64", "m", 64),
        strides=expressions(0, 0, 64, "k", 1),
        swizzle=Expr("128"),
    ).over(matrix("bfloat16"))
    scope = {"m": 256, "k": 512, "BM": 128, "BK": 128}
    assert all(rule.require(scope) for rule in folded.rules(Expr("2 * m * k")))
    assert folded.at(scope).tiling == Tiling(
        9, (64, 256, 8, 1, 1), (1024, 128, 0, 0), (64, 128, 2, 1, 1), (1,) * 5, 3, 0, 0
    )


def test_the_defaults_are_the_whole_array_in_rows():
    whole = TensorMap("a_map", "a", expressions(8, 16), offset=Expr("4"), l2_promotion=Expr("256"), oob_fill="nan")
    descriptor = whole.over(matrix()).at({"m": 10, "k": 20})
    assert descriptor.tiling == Tiling(7, (20, 10), (80,), (16, 8), (1, 1), 0, 3, 1)
    assert descriptor.start == Address("a", 16)


@pytest.mark.parametrize(
    ("element", "name"),
    [("int", "int32_t"), ("int8_t", "uint8_t"), ("fp8_e4m3", "uint8_t"), ("int16_t", "uint16_t"), ("half", "half")],
)
def test_the_type_follows_the_array(element, name):
    assert TensorMap("a_map", "a", expressions(8, 16)).over(matrix(element)).type == name


@pytest.mark.parametrize(
    ("options", "element", "message"),
    [
        ({"box": expressions(8)}, "float", r"shape \(m, k\), so its `box` needs 2, not 1"),
        ({"strides": expressions(1)}, "float", "`strides` needs 2"),
        ({"shape": expressions(*"111111")}, "float", "1 to 5 axes"),
        ({"oob_fill": "nan"}, "int", "only a map of floats"),
        ({"type": "half"}, "float", "needs a `shape`"),
        ({"type": "flaot"}, "float", "float"),
        ({}, "float4", "plain numbers"),
    ],
)
def test_a_map_that_can_never_work_is_an_error(options, element, message):
    with pytest.raises(BadInput, match=message):
        TensorMap("a_map", "a", **{"box": expressions(8, 16)} | options).over(matrix(element))


def test_the_rules_refuse_what_the_encoder_does_and_no_more():
    device, rng = EmulatedDevice(), random.Random(0)
    declared = TensorMap(
        "a_map",
        "a",
        box=expressions("height", "width"),
        strides=expressions("pitch", 1),
        element_strides=expressions("step", 1),
        offset=Expr("start"),
        swizzle=Expr("swizzle"),
    ).over(matrix("half"))
    choices = {"m": [0, 5, 5, 5, 2**31, 2**31 + 1], "k": [64], "pitch": [64, 72, 0, 68, 2**39], "start": [0, 8, 4]}
    choices |= {"height": [1, 8, 256, 257], "width": [8, 16, 64, 12, 264], "step": [1, 8, 9], "swizzle": [0, 32, 128]}
    rules, outcomes = list(declared.rules(None)), []
    for _ in range(2000):
        scope = {name: rng.choice(values) for name, values in choices.items()}
        descriptor = declared.at(scope)
        try:
            device.tensor_map(descriptor.tiling, 4096 + descriptor.start.offset)
            outcomes.append(True)
        except LaunchRefused:
            outcomes.append(False)
        assert all(rule.require(scope) for rule in rules) == outcomes[-1], scope
    assert 20 < sum(outcomes) < 1000


@pytest.mark.parametrize(("offset", "pitch", "fits"), [(0, 8, True), (4, 8, False), (0, 12, False), (8, 4, True)])
def test_a_map_must_stay_within_its_array(offset, pitch, fits):
    declared = TensorMap("a_map", "a", expressions(1, 4), strides=expressions(pitch, 1), offset=Expr(str(offset)))
    rules = declared.over(matrix()).rules(Expr("4 * m * k"))
    assert all(rule.require({"m": 3, "k": 8}) for rule in rules) == fits


def test_a_map_in_memory_keeps_its_address_and_no_other_gets_it():
    device = EmulatedDevice()
    maps = [np.random.default_rng(seed).bytes(128) for seed in range(600)]
    addresses = list(map(device.keep_tensor_map, maps))
    assert addresses == list(map(device.keep_tensor_map, maps))
    assert [ctypes.string_at(address, 128) for address in addresses] == maps
    assert not any(address % 128 for address in addresses)
