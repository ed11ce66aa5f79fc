#include <stdio.h>

#include "vec.h"

int main(void) {
  float x[] = {1, 2, 3};
  float sum = vec_sum(x, 3);
  printf("expected 6, got %g\n", sum);
  return sum == 6 ? 0 : 1;
}
