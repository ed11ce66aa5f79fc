/* Bytes that this process has read and written: io:::rchar and io:::wchar. */
#include "counters.h"

#include <string.h>
#include <unistd.h>

#define STATISTICS "/proc/self/io"

static const char *disabled(void)
{
    return access(STATISTICS, R_OK) == 0 ? NULL : "cannot read " STATISTICS;
}

static long long read_event(const char *event)
{
    if (strcmp(event, "rchar") == 0)
        return counters_scan(STATISTICS, "rchar: %lld");
    if (strcmp(event, "wchar") == 0)
        return counters_scan(STATISTICS, "wchar: %lld");
    return -1;
}

const struct counters_component io_component = {"io", disabled, read_event};
