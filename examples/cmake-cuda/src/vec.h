#pragma once

#ifdef __cplusplus
extern "C" {
#endif

float vec_dot(const float *x, const float *y, int n);
float vec_sum(const float *x, int n);

/* These need VEC_ENABLE_CUDA. vec_scale returns 0, or CUDA's error code. */
int vec_has_gpu(void);
int vec_scale(float *x, float factor, int n);

#ifdef __cplusplus
}
#endif
