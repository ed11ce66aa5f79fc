/* The counters of the first InfiniBand port, by their sysfs names, such as infiniband:::port_rcv_data. */
#include "counters.h"

#include <glob.h>
#include <stdio.h>

static long long read_event(const char *event)
{
    char pattern[256];
    snprintf(pattern, sizeof pattern, "/sys/class/infiniband/*/ports/*/counters/%s", event);
    glob_t found;
    long long value = glob(pattern, 0, NULL, &found) == 0 ? counters_scan(found.gl_pathv[0], "%lld") : -1;
    globfree(&found);
    return value;
}

static const char *disabled(void)
{
    return read_event("port_rcv_data") >= 0 ? NULL : "no port under /sys/class/infiniband";
}

const struct counters_component infiniband_component = {"infiniband", disabled, read_event};
