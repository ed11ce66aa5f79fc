/* A constant offset does not change the slope. */
#include "counter_analysis_toolkit/cat.h"
#include "tests/check.h"

int main(void)
{
    const double x[] = {1, 2, 3, 4}, y[] = {103, 106, 109, 112};
    CHECK(cat_slope(x, y, 4) == 3);
    return 0;
}
