/* NVIDIA GPUs: cuda:::devices. The driver is loaded at run time, so building needs no toolkit. */
#include "counters.h"

#include <dlfcn.h>
#include <string.h>

static int (*count_devices)(int *count);

static const char *disabled(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!driver)
        return "libcuda.so.1 not found";
    int (*start)(unsigned flags) = dlsym(driver, "cuInit");
    count_devices = dlsym(driver, "cuDeviceGetCount");
    return start && count_devices && start(0) == 0 ? NULL : "the driver found no usable GPU";
}

static long long read_event(const char *event)
{
    int count;
    return strcmp(event, "devices") == 0 && count_devices(&count) == 0 ? count : -1;
}

const struct counters_component cuda_component = {"cuda", disabled, read_event};
