/* A datagram that we send to ourselves is counted. */
#include "tests/check.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int self = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(self >= 0);
    CHECK(bind(self, (struct sockaddr *)&address, size) == 0);
    CHECK(getsockname(self, (struct sockaddr *)&address, &size) == 0);

    char message[1000] = {0};
    long long before = counters_read("net:::rx_bytes");
    CHECK(sendto(self, message, sizeof message, 0, (struct sockaddr *)&address, size) == sizeof message);
    CHECK(counters_read("net:::rx_bytes") - before >= (long long)sizeof message);
    return close(self);
}
