def relu(values):
    return [max(value, 0.0) for value in values]


def relu_on_gpu(array):
    import cupy

    return cupy.ElementwiseKernel("T x", "T y", "y = x > 0 ? x : 0", "relu")(array)
