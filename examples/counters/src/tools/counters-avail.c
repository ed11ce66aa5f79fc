/* List the components built in, and whether each works on this machine. */
#include "counters.h"

#include <stdio.h>

int main(void)
{
    for (const struct counters_component *const *each = counters_components; *each; each++) {
        const char *reason = (*each)->disabled();
        if (reason)
            printf("%s: disabled (%s)\n", (*each)->name, reason);
        else
            printf("%s: active\n", (*each)->name);
    }
    return 0;
}
