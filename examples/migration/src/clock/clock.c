#include "check.h"

static long to_microseconds(long seconds) { return seconds * 1000000; }

int main(void) { CHECK("microseconds", to_microseconds(2) == 2000000); }
