/* Every component is found by its name, and unknown events are refused. */
#include "tests/check.h"

int main(void)
{
    CHECK(counters_read("no separator") == -1);
    CHECK(counters_read(":::no_component") == -1);
    for (const struct counters_component *const *each = counters_components; *each; each++) {
        char event[128];
        snprintf(event, sizeof event, "%s:::no_such_event", (*each)->name);
        CHECK(counters_find(event) == *each);
        CHECK(counters_read(event) == -1);
    }
    return 0;
}
