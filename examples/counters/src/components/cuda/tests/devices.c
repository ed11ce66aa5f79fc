/* At least one GPU is visible. */
#include "tests/check.h"

int main(void)
{
    skip_if_disabled("cuda:::devices");
    CHECK(counters_read("cuda:::devices") >= 1);
    return 0;
}
