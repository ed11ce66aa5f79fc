/* build.sh defines COMPONENTS as, for example, COMPONENT(net) COMPONENT(io). */
#include "counters.h"

#include <stddef.h>

#ifndef COMPONENTS
#define COMPONENTS
#endif

#define COMPONENT(name) extern const struct counters_component name##_component;
COMPONENTS
#undef COMPONENT

#define COMPONENT(name) &name##_component,
const struct counters_component *const counters_components[] = {COMPONENTS NULL};
