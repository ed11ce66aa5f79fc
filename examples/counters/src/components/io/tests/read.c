/* Bytes read are counted. */
#include "tests/check.h"

int main(void)
{
    char block[4096];
    FILE *source = fopen("/dev/zero", "r");
    CHECK(source);
    long long before = counters_read("io:::rchar");
    CHECK(fread(block, sizeof block, 1, source) == 1);
    CHECK(counters_read("io:::rchar") - before >= (long long)sizeof block);
    return fclose(source);
}
