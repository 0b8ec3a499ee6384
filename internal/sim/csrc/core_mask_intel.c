/* How Intel's runtime, which serves both Level Zero and OpenCL, reads its mask. The rules are those of
 * compute-runtime's execution_environment.cpp for cards with one tile. */
#include <stdlib.h>
#include <string.h>

#include "machine.h"

/* The mask never reorders. Text that is no number reads as 0, and an item that names a tile is ignored. */
static bool names(const char *mask, unsigned long index) {
    if (!mask || !*mask || strcmp(mask, "default") == 0)
        return true;
    while (*(mask += strspn(mask, ","))) {
        size_t length = strcspn(mask, ",");
        if (!memchr(mask, '.', length) && strtoul(mask, NULL, 0) == index)
            return true;
        mask += length;
    }
    return false;
}

int sim_intel_visible(const sim_driver *driver, const sim_device *visible[SIM_MAX_CARDS]) {
    const char *mask = getenv("ZE_AFFINITY_MASK"), *order = getenv("ZE_ENABLE_PCI_ID_DEVICE_ORDER");
    bool by_address = order && atoi(order) != 0;
    int count = 0, index = 0;
    /* The driver's list is by address. Unless that is asked for, integrated GPUs wait for a second pass. */
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < driver->device_count; i++) {
            const sim_device *device = &driver->devices[i];
            bool waits = device->card->integrated && !by_address;
            if (waits == (pass == 1) && names(mask, index++))
                visible[count++] = device;
        }
    return count;
}
