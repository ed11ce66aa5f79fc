/* The Counter Analysis Toolkit: learn what a counter counts by running known work against it. */
#ifndef CAT_H
#define CAT_H

/* The least-squares slope of y against x, for at least two different x. */
double cat_slope(const double *x, const double *y, int count);

/* The CPU time that one call of a kernel takes, in nanoseconds. */
double cat_cost(void (*kernel)(void));

#endif
