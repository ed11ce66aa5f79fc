/* A port's counters never go back. */
#include "tests/check.h"

int main(void)
{
    const char *event = "infiniband:::port_xmit_data";
    skip_if_disabled(event);
    long long before = counters_read(event);
    CHECK(before >= 0);
    CHECK(counters_read(event) >= before);
    return 0;
}
