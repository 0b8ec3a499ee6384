/* Writes to a driver's dispatch table, which may be read-only. */
#include <sys/mman.h>
#include <unistd.h>

#include "plugin.h"

static uintptr_t parse_address(const char **text) {
    uintptr_t address = 0;
    for (; gp_hex_value(**text) >= 0; ++*text)
        address = address << 4 | (uintptr_t)gp_hex_value(**text);
    if (**text)
        ++*text;
    return address;
}

/* Returns the protection of the page that holds an address, or -1. */
static int protection_of(uintptr_t address) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return -1;
    char *line = NULL;
    size_t size = 0;
    int protection = -1;
    while (protection < 0 && getline(&line, &size, maps) > 0) {
        const char *mode = line;
        uintptr_t start = parse_address(&mode), end = parse_address(&mode);
        if (start <= address && address < end && strlen(mode) >= 3)
            protection = PROT_READ | (mode[1] == 'w' ? PROT_WRITE : 0) | (mode[2] == 'x' ? PROT_EXEC : 0);
    }
    free(line);
    fclose(maps);
    return protection;
}

bool patch_slot(void *slot, void *function) {
    uintptr_t page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    void *page = (void *)((uintptr_t)slot & -page_size);
    int protection = protection_of((uintptr_t)slot);
    if (protection < 0)
        protection = PROT_READ | PROT_WRITE; /* Without /proc, leaving it writable is the safe guess. */
    if (mprotect(page, page_size, protection | PROT_WRITE) != 0)
        return false;
    memcpy(slot, &function, sizeof function);
    mprotect(page, page_size, protection);
    return true;
}
