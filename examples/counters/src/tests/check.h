/* A test is a program: it exits 0 if it passed, 77 if it was skipped, and with anything else if it failed. */
#ifndef CHECK_H
#define CHECK_H

#include "counters.h"

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "%s:%d: check failed: %s\n", __FILE__, __LINE__, #condition); \
            exit(EXIT_FAILURE);                                                           \
        }                                                                                 \
    } while (0)

/* Skip the test on a machine without the hardware that counts this event. */
static inline void skip_if_disabled(const char *event)
{
    const struct counters_component *component = counters_find(event);
    CHECK(component);
    const char *reason = component->disabled();
    if (reason) {
        fprintf(stderr, "%s is disabled: %s\n", component->name, reason);
        exit(77);
    }
}

#endif
