#include "counters.h"

#include <stdio.h>
#include <string.h>

#define SEPARATOR ":::"

const struct counters_component *counters_find(const char *event)
{
    const char *end = strstr(event, SEPARATOR);
    if (!end)
        return NULL;
    size_t length = (size_t)(end - event);
    for (const struct counters_component *const *each = counters_components; *each; each++)
        if (strlen((*each)->name) == length && strncmp((*each)->name, event, length) == 0)
            return *each;
    return NULL;
}

long long counters_read(const char *event)
{
    const struct counters_component *component = counters_find(event);
    if (!component || component->disabled())
        return -1;
    return component->read(event + strlen(component->name) + strlen(SEPARATOR));
}

long long counters_scan(const char *path, const char *format)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return -1;
    long long value = -1;
    char line[512];
    while (fgets(line, sizeof line, file))
        if (sscanf(line, format, &value) == 1)
            break;
    fclose(file);
    return value;
}
