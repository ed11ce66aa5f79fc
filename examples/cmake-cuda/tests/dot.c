#include "vec.h"

int main(void) {
  float x[] = {1, 2, 3};
  return vec_dot(x, x, 3) == 14 ? 0 : 1;
}
