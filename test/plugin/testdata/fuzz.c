/* A libFuzzer target for all that the plug-in parses. The input's lines are a table, a CUDA mask, and then
 * the address and the name of each of some devices. */
#include <assert.h>

#include "mask.c"

enum { DEVICES = 8 };

/* Each line gets a block of its own, so that a read past its end is caught. */
static char *next_line(char **rest) {
    const char *line = strsep(rest, "\n");
    return strdup(line ? line : "");
}

/* Whatever the mask says, it leaves only pinned CUDA devices, each once. */
static void try_mask(const gp_table *pin, const char *mask) {
    target_list cards;
    mask_meaning meaning = read_mask(pin, mask, &cards);
    assert(cards.count == 0 || (meaning != MASK_EMPTY && meaning != MASK_REFUSED));
    bool seen[GP_MAX_TARGETS] = {false};
    for (int i = 0; i < cards.count; i++) {
        long at = cards.at[i] - pin->targets;
        assert(at >= 0 && at < pin->count && cards.at[i]->cuda && !seen[at]);
        seen[at] = true;
    }
}

static void try_devices(const gp_table *pin, char **rest) {
    gp_device devices[DEVICES] = {0};
    int count = 0;
    for (; *rest && count < DEVICES; count++) {
        char *address = next_line(rest), *name = next_line(rest);
        GP_COPY(devices[count].pci, address);
        GP_COPY(devices[count].name, name);
        devices[count].vendor = count % 2 ? GP_AMD : GP_NVIDIA;
        free(address);
        free(name);
    }
    const gp_target *targets[GP_MAX_TARGETS];
    for (int i = 0; i < pin->count; i++)
        targets[i] = &pin->targets[i];
    gp_match match;
    gp_choose(&match, "opencl", targets, pin->count, devices, count);
    bool seen[DEVICES] = {false};
    for (int i = 0; i < match.count; i++) {
        assert(match.kept[i] >= 0 && match.kept[i] < count && !seen[match.kept[i]]);
        seen[match.kept[i]] = true;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = calloc(size + 1, 1), *rest = memcpy(text, data, size);
    char *table = next_line(&rest), *mask = next_line(&rest);
    gp_table *pin = gp_parse_table(table);
    if (pin) {
        try_mask(pin, mask);
        try_devices(pin, &rest);
    }
    free(pin);
    free(mask);
    free(table);
    free(text);
    return 0;
}
