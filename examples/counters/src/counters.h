/* Read hardware and system counters through one interface. */
#ifndef COUNTERS_H
#define COUNTERS_H

/* One source of counters. src/components/NAME defines it as NAME_component. */
struct counters_component {
    const char *name;
    /* Why it cannot work on this machine, or NULL if it can. */
    const char *(*disabled)(void);
    /* The value of an event, or -1. */
    long long (*read)(const char *event);
};

/* The components built in, ending in NULL. */
extern const struct counters_component *const counters_components[];

/* The component that an event such as "io:::rchar" belongs to, or NULL. */
const struct counters_component *counters_find(const char *event);

/* The value of an event, or -1 if it is unknown or its component is disabled. */
long long counters_read(const char *event);

/* For components: the first number in a file that a scanf format with one %lld matches, or -1. */
long long counters_scan(const char *path, const char *format);

/* The CPU time that this process has used, in nanoseconds. */
long long counters_cpu_ns(void);

/* The time since a fixed point in the past, in nanoseconds. */
long long counters_real_ns(void);

#endif
