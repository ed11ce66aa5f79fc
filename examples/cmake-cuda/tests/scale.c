#include "vec.h"

enum { SKIPPED = 77 };

int main(void) {
  float x[] = {1, 2, 3};
  if (!vec_has_gpu()) return SKIPPED;
  return vec_scale(x, 2, 3) == 0 && x[2] == 6 ? 0 : 1;
}
