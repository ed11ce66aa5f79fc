#include <stdio.h>

#define CHECK(name, condition) printf("%s: %s\n", name, (condition) ? "PASSED" : "FAILED")
