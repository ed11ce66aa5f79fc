#include "cat.h"

#include "counters.h"

enum { SAMPLES = 8, CALLS_PER_STEP = 100 };

double cat_slope(const double *x, const double *y, int count)
{
    double sum_x = 0, sum_y = 0, sum_xx = 0, sum_xy = 0;
    for (int i = 0; i < count; i++) {
        sum_x += x[i];
        sum_y += y[i];
        sum_xx += x[i] * x[i];
        sum_xy += x[i] * y[i];
    }
    return (count * sum_xy - sum_x * sum_y) / (count * sum_xx - sum_x * sum_x);
}

double cat_cost(void (*kernel)(void))
{
    double calls[SAMPLES], spent[SAMPLES];
    long long start = counters_cpu_ns();
    for (int sample = 0; sample < SAMPLES; sample++) {
        for (int i = 0; i < CALLS_PER_STEP; i++)
            kernel();
        calls[sample] = (sample + 1) * CALLS_PER_STEP;
        spent[sample] = counters_cpu_ns() - start;
    }
    return cat_slope(calls, spent, SAMPLES);
}
