#include "check.h"

static long to_bytes(long words) { return words * 4; }

int main(void) { CHECK("bytes", to_bytes(2) == 8); }
