#include "vec.h"

__global__ void scale(float *x, float factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= factor;
}

int vec_has_gpu(void) {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

int vec_scale(float *x, float factor, int n) {
  float *copy;
  size_t size = n * sizeof(float);
  if (cudaMalloc(&copy, size) != cudaSuccess) return cudaGetLastError();
  cudaMemcpy(copy, x, size, cudaMemcpyHostToDevice);
  scale<<<(n + 255) / 256, 256>>>(copy, factor, n);
  cudaMemcpy(x, copy, size, cudaMemcpyDeviceToHost);
  cudaFree(copy);
  return cudaGetLastError();
}
