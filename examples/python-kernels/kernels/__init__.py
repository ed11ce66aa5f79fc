from kernels.relu import relu
from kernels.softmax import softmax

__all__ = ["relu", "softmax"]
