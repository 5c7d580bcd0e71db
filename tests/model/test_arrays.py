"""The adapter for each library's arrays, with PyTorch's on the CPU."""

import ml_dtypes
import numpy as np
import pytest

from tuner.device.arrays import device_array
from tuner.model.arrays import NUMPY, PYTORCH, library_of, on_host
from tuner.model.numbers import BFLOAT16


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", [np.int16, np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_a_tensor_goes_to_numpy_and_back_with_its_type_and_shape(torch, dtype, shape):
    array = np.arange(1, 1 + np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
    tensor = PYTORCH.from_numpy(array)
    assert (tensor.tolist(), PYTORCH.dtype(tensor)) == (array.tolist(), NUMPY.dtype(array))
    back = on_host(tensor)
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, shape, array.tobytes())


def test_a_strided_tensor_is_read_in_row_major_order(torch):
    tensor = torch.arange(6.0, requires_grad=True).reshape(2, 3).T
    assert not PYTORCH.is_contiguous(tensor)
    assert on_host(tensor).tolist() == PYTORCH.copy(tensor).tolist() == [[0, 3], [1, 4], [2, 5]]
    assert PYTORCH.is_contiguous(PYTORCH.copy(tensor))


def test_a_new_array_is_of_its_models_library(torch):
    for model in (np.ones(2, np.int16), torch.ones(2, dtype=torch.int16)):
        library = library_of(model)
        assert library.dtype(library.new(model, (3,), None)) == "int16"
        zeros = library.new(model, (1, 2), BFLOAT16, zeroed=True)
        assert (type(zeros), library.dtype(zeros), zeros.tolist()) == (type(model), "bfloat16", [[0, 0]])
        assert device_array("model", model, None) is None


def test_numpys_array_is_on_the_gpu_if_it_has_the_cuda_array_interface():
    class Managed(np.ndarray):
        __cuda_array_interface__ = property(lambda self: self.__array_interface__ | {"stream": 7})

    array = np.zeros(5, np.float32).view(Managed)
    found = device_array("array", array, None)
    assert (found.address, found.size, found.dtype, found.stream) == (array.ctypes.data, 20, "float32", 7)
