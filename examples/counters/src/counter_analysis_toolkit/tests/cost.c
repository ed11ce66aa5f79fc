/* A kernel that spins for 10 microseconds costs at least that. */
#include "counter_analysis_toolkit/cat.h"
#include "tests/check.h"

enum { SPIN_NS = 10000 };

static void spin(void)
{
    long long end = counters_cpu_ns() + SPIN_NS;
    while (counters_cpu_ns() < end)
        continue;
}

int main(void)
{
    CHECK(cat_cost(spin) >= SPIN_NS);
    return 0;
}
