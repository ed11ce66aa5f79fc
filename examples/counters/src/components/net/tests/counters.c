/* Both events can be read. */
#include "tests/check.h"

int main(void)
{
    long long packets = counters_read("net:::rx_packets");
    CHECK(packets >= 0);
    CHECK(counters_read("net:::rx_bytes") >= packets);
    return 0;
}
