"""Whose a kernel is: a library's, a compiler's, or the user's. Only its name and the user's tree tell."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tuner.doors.program.definitions import Definition
from tuner.doors.program.names import full_name, namespaces
from tuner.store.survey import SurveyedKernel

_MOST_SOURCES = 5
_GENERATORS = ("Triton", "Numba")
_ARCH = r"(?:maxwell|volta|turing|ampere|hopper|sm\d+)"
# By the outermost namespace. A function of the user's with the same name is another kernel.
_NAMESPACES = {
    "PyTorch": r"at|at_cuda_detail|c10d?|torch|pytorch_flash",
    "CUB": r"cub",
    "Thrust": r"thrust",
    "cuDNN": r"cudnn\w*|implicit_gemm",
    "cuBLAS": r"cublas\w*",
    "cuSPARSE": r"cusparse\w*",
    "cuSOLVER": r"cusolver\w*",
    "CUTLASS": r"cutlass",
    "XLA": r"xla|stream_executor",
    "TensorFlow": r"tensorflow",
    "Numba": r"cudapy",
}
# By how the name starts, or a type in it. The first that fits counts, unless the tree defines the kernel.
_NAMES = {
    "Triton": r"triton_",
    "PyTorch": r"fmha_cutlass|.*\b(?:at::native|c10)::",
    "NCCL": r"nccl[A-Z]",
    "CuPy": r"cupyx?_",
    "cuDNN": rf".*cudnn|{_ARCH}_xmma_(?:fprop|dgrad|wgrad)|implicit_convolve|[wd]grad_(?:alg\d_)?engine",
    "cuBLAS": rf".*cublas|nvjet_|{_ARCH}_\w*gemm|gemv(?:2[NT]|NSP)_|gemmk1_|gemmSN_|splitKreduce_|internal::gemvx::",
    "cuFFT": r"(?:regular|vector|prime|composite_2way)_fft",
    "cuRAND": r"gen_sequenced|generate_seed_pseudo",
    "XLA": r"(?:(?:loop|input|gemm)_\w*)?fusion(?:_\w+)?$|wrapped_[a-z_]+\d*$",
}
_CUBLAS_FROM_CUTLASS = re.compile(r"cutlass::Kernel2?<cutlass_\d+_\w*gemm")


def with_origin(kernel: SurveyedKernel, definitions: Sequence[Definition]) -> SurveyedKernel:
    maker = _by_namespace(kernel.symbol)
    if definitions and not maker:
        is_triton = definitions[0].is_triton
        sources = tuple(f"{one.file}:{one.line}" for one in definitions[:_MOST_SOURCES])
        return replace(kernel, sources=sources, generator="Triton" if is_triton else None, tunable=not is_triton)
    name = full_name(kernel.symbol)
    maker = maker or next((maker for maker, pattern in _NAMES.items() if re.match(pattern, name)), None)
    return replace(kernel, generator=maker) if maker in _GENERATORS else replace(kernel, library=maker)


def _by_namespace(symbol: str) -> str | None:
    if _CUBLAS_FROM_CUTLASS.match(full_name(symbol)):
        return "cuBLAS"
    outermost = "".join(namespaces(symbol)[:1])
    return next((maker for maker, pattern in _NAMESPACES.items() if re.fullmatch(pattern, outermost)), None)
