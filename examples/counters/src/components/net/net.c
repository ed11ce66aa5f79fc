/* Traffic on the loopback interface: net:::rx_bytes and net:::rx_packets. */
#include "counters.h"

#include <string.h>
#include <unistd.h>

#define STATISTICS "/proc/net/dev"

static const char *disabled(void)
{
    return access(STATISTICS, R_OK) == 0 ? NULL : "cannot read " STATISTICS;
}

static long long read_event(const char *event)
{
    if (strcmp(event, "rx_bytes") == 0)
        return counters_scan(STATISTICS, " lo: %lld");
    if (strcmp(event, "rx_packets") == 0)
        return counters_scan(STATISTICS, " lo: %*s %lld");
    return -1;
}

const struct counters_component net_component = {"net", disabled, read_event};
