#include "vec.h"

float vec_dot(const float *x, const float *y, int n) {
  float total = 0;
  for (int i = 0; i < n; i++) total += x[i] * y[i];
  return total;
}
