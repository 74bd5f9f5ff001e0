/* Gives each fake machine its own names for sockets, as separate machines have. Otherwise tests
 * that run at once would wait for each other's GPUs. The linker sends the product's calls here. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

static socklen_t add_machine(const struct sockaddr *address, socklen_t size,
                             struct sockaddr_un *own) {
    unsigned hash = 0;
    for (const char *letter = getenv("FAKE_MACHINE"); letter && *letter; letter++) {
        hash = hash * 31 + (unsigned char)*letter;
    }
    *own = *(const struct sockaddr_un *)address;
    return size + (socklen_t)snprintf((char *)own + size, sizeof *own - size, "/%x", hash);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these
// names
int __wrap_bind(int socket, const struct sockaddr *address, socklen_t size) {
    struct sockaddr_un own;
    return bind(socket, (struct sockaddr *)&own, add_machine(address, size, &own));
}

int __wrap_connect(int socket, const struct sockaddr *address, socklen_t size) {
    struct sockaddr_un own;
    return connect(socket, (struct sockaddr *)&own, add_machine(address, size, &own));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
