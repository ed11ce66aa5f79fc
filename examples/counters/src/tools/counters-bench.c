/* Time library calls, and print the results in Google Benchmark's JSON format. */
#include "counters.h"

#include <stdio.h>
#include <unistd.h>

enum { CPU_NS_EACH = 50000000, BATCH = 1000 };

static void find_event(void)
{
    counters_find("io:::rchar");
}

static void read_timer(void)
{
    counters_real_ns();
}

static void measure(const char *name, void (*call)(void), const char *separator)
{
    long long calls = 0, real_start = counters_real_ns(), cpu_start = counters_cpu_ns(), cpu;
    do {
        for (int i = 0; i < BATCH; i++)
            call();
        calls += BATCH;
        cpu = counters_cpu_ns() - cpu_start;
    } while (cpu < CPU_NS_EACH);
    long long real = counters_real_ns() - real_start;

    printf("    {\"name\": \"%s\", \"run_name\": \"%s\", \"run_type\": \"iteration\",\n", name, name);
    printf("     \"repetitions\": 1, \"repetition_index\": 0, \"threads\": 1, \"iterations\": %lld,\n", calls);
    printf("     \"real_time\": %.4f, \"cpu_time\": %.4f, \"time_unit\": \"ns\"}%s\n",
           (double)real / calls, (double)cpu / calls, separator);
}

int main(void)
{
    printf("{\n  \"context\": {\"executable\": \"counters-bench\", \"num_cpus\": %ld},\n", sysconf(_SC_NPROCESSORS_ONLN));
    puts("  \"benchmarks\": [");
    measure("find_event", find_event, ",");
    measure("read_timer", read_timer, "");
    puts("  ]\n}");
    return 0;
}
