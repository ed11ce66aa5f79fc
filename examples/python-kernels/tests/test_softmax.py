from kernels import softmax


def test_equal_values():
    assert softmax([1.0, 1.0]) == [0.5, 0.5]


def test_large_values():
    assert softmax([1000.0, 0.0]) == [1.0, 0.0]
