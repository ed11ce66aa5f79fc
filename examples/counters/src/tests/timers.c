/* Sleeping takes real time, and reading the clocks takes CPU time. */
#include "tests/check.h"

#include <unistd.h>

int main(void)
{
    long long real = counters_real_ns(), cpu = counters_cpu_ns();
    CHECK(usleep(1000) == 0);
    CHECK(counters_real_ns() - real >= 1000000);
    CHECK(counters_cpu_ns() > cpu);
    return 0;
}
