/* Bytes written are counted exactly. */
#include "tests/check.h"

int main(void)
{
    char block[4096] = {0};
    FILE *sink = fopen("/dev/null", "w");
    CHECK(sink);
    long long before = counters_read("io:::wchar");
    CHECK(fwrite(block, sizeof block, 1, sink) == 1);
    CHECK(fclose(sink) == 0);
    CHECK(counters_read("io:::wchar") - before == sizeof block);
    return 0;
}
