"""Symbols as people read them, and finding one by a part of its name."""

import pytest

from tuner import BadInput
from tuner.doors.program import names

GEMM_64, GEMM_128, GEMM_TILED = "_Z4gemmILi64EEvPf", "_Z4gemmILi128EEvPf", "_Z10gemm_tiledPf"
OVERLOADS = ["_Z5scalePf", "_Z5scalePd"]


def each(functor, padding=1):
    """at::native::each<4, at::native::FUNCTOR<float>, Long...>"""
    long = "".join(f"81{'Long' * 19}{number:05}" for number in range(padding))
    return f"_ZN2at6native4eachILi4ENS0_{len(functor)}{functor}IfEE{long}EEvi"


@pytest.mark.parametrize(
    ("symbol", "full", "function"),
    [
        ("add_kernel", "add_kernel", "add_kernel"),
        ("_Z5saxpyifPfS_", "saxpy", "saxpy"),
        (GEMM_64, "gemm<64>", "gemm"),
        ("_ZN2ns12_GLOBAL__N_14blurEPFviE", "ns::blur", "blur"),
        ("_ZN2ns6kernelILb1EEENSt9enable_ifIXT_EvE4typeEPf", "ns::kernel<true>", "kernel"),
        ("__nv_static_25__0f3c1a2b_4_a_cu_5e6f7a8b__Z5localPf", "local", "local"),
        ("_Z", "_Z", "_Z"),
    ],
)
def test_names_have_no_return_type_or_parameters(symbol, full, function):
    assert (names.full_name(symbol), names.function_name(symbol)) == (full, function)


@pytest.mark.parametrize("padding", [1, 20], ids=["long", "too long to demangle"])
def test_long_names_keep_the_word_that_tells_them_apart_and_can_be_typed_back(padding):
    symbols = [each("AddFunctor", padding), each("MulFunctor", padding)]
    readable = names.readable_names(symbols)
    assert readable == ["at::native::each<...AddFunctor...>", "at::native::each<...MulFunctor...>"]
    assert [names.the_one(name, symbols) for name in readable] == symbols


def test_kernels_that_would_share_a_name_are_numbered():
    assert names.readable_names([*OVERLOADS, GEMM_64]) == ["scale #2", "scale #1", "gemm<64>"]


def test_a_whole_name_wins_over_those_that_it_is_a_part_of():
    assert names.the_one("gemm", [GEMM_TILED, GEMM_64]) == GEMM_64
    assert names.the_one("tiled", [GEMM_TILED, GEMM_64]) == GEMM_TILED
    assert names.the_one("gemm< 128 >", [GEMM_64, GEMM_128]) == GEMM_128


def test_a_name_that_fits_several_or_none_lists_names_that_work():
    with pytest.raises(BadInput, match=r"part of 2 kernels.*\n  gemm<64>\n  gemm<128>$"):
        names.the_one("gemm", [GEMM_64, GEMM_128, GEMM_TILED])
    with pytest.raises(BadInput, match=r"(?s)no kernel with 'blur'.*\n  k0\n.*and 10 more$"):
        names.the_one("blur", [f"k{number}" for number in range(30)])


def test_each_kernel_has_a_name_that_finds_it_alone():
    symbols = [GEMM_64, GEMM_128, GEMM_TILED, *OVERLOADS, each("AddFunctor"), each("MulFunctor")]
    found = [names.unambiguous_name(symbol, symbols) for symbol in symbols]
    assert found == [
        "gemm<64>",
        "gemm<128>",
        "gemm_tiled",
        "scale(float*)",
        "scale(double*)",
        "AddFunctor",
        "MulFunctor",
    ]
    assert [names.the_one(name, symbols) for name in found] == symbols
