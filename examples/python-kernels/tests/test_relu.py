import pytest

from kernels.relu import relu, relu_on_gpu


def test_plain():
    assert relu([-1.0, 2.0]) == [0.0, 2.0]


def test_on_gpu():
    cupy = pytest.importorskip("cupy")
    assert relu_on_gpu(cupy.array([-1.0, 2.0])).tolist() == [0.0, 2.0]
