/* How NVIDIA's driver starts: the injection library, then the order, then the mask. The spellings follow what
 * a real driver was seen to accept; the rules for several cards and for MIG follow NVIDIA's manuals. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

typedef struct {
    const sim_card *at[SIM_MAX_CARDS];
    int count;
} card_list;

void sim_inject(void) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    if (!path || !*path || sim_get()->ignores_injection)
        return;
    void *library = dlopen(path, RTLD_NOW);
    int (*initialize)(void) = library ? (int (*)(void))dlsym(library, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
}

/* The whole cards and the slices that the driver can use, by PCI address. */
static void find_usable(card_list *cards, card_list *slices) {
    const sim_machine *m = sim_get();
    for (const sim_driver *driver = m->drivers; driver < m->drivers + m->driver_count; driver++)
        for (int i = 0; driver->api == SIM_CUDA && i < driver->device_count; i++) {
            const sim_card *card = driver->devices[i].card;
            card_list *list = card->parent ? slices : cards;
            list->at[list->count++] = card;
        }
}

static void sort_fastest_first(card_list *cards) {
    for (int i = 1; i < cards->count; i++)
        for (int k = i; k > 0 && cards->at[k]->cuda_rank < cards->at[k - 1]->cuda_rank; k--) {
            const sim_card *faster = cards->at[k];
            cards->at[k] = cards->at[k - 1];
            cards->at[k - 1] = faster;
        }
}

static bool names_uuid(const char *token) {
    return strncmp(token, "GPU-", 4) == 0 || strncmp(token, "MIG-", 4) == 0;
}

/* Dashes are skipped, case does not matter, and whatever follows the digits is ignored. */
static bool starts_uuid(const char *text, const sim_card *card) {
    int digits = 0;
    for (; digits < 32 && (isxdigit((unsigned char)*text) || *text == '-'); text++) {
        if (*text == '-')
            continue;
        int nibble = card->uuid[digits / 2] >> (digits % 2 ? 0 : 4) & 15;
        if (tolower((unsigned char)*text) != "0123456789abcdef"[nibble])
            return false;
        digits++;
    }
    return digits > 0;
}

/* The spelling of drivers before 470: MIG-GPU-<parent>/<GPU instance>/<compute instance>. */
static const sim_card *by_instance(const char *token, const card_list *slices) {
    int gpu_instance, compute_instance;
    if (sscanf(token + strcspn(token, "/,"), "/%d/%d", &gpu_instance, &compute_instance) != 2)
        return NULL;
    for (int i = 0; i < slices->count; i++) {
        const sim_card *slice = slices->at[i];
        if (starts_uuid(token + 8, slice->parent) && slice->gpu_instance == gpu_instance &&
            slice->compute_instance == compute_instance)
            return slice;
    }
    return NULL;
}

static const sim_card *by_uuid(const char *token, const card_list *cards, const card_list *slices) {
    if (strncmp(token, "MIG-GPU-", 8) == 0)
        return by_instance(token, slices);
    const sim_card *found = NULL;
    int matches = 0;
    for (int i = 0; names_uuid(token) && i < cards->count + slices->count; i++) {
        const sim_card *card = i < cards->count ? cards->at[i] : slices->at[i - cards->count];
        if (starts_uuid(token + 4, card)) {
            found = card;
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

static const sim_card *by_number(const char *token, const card_list *cards) {
    char *end;
    uint32_t number = (uint32_t)strtoul(token, &end, 10);
    return end != token && number < (uint32_t)cards->count ? cards->at[number] : NULL;
}

/* The first item decides between numbers and UUIDs, and an item that names nothing ends the list. Returns
 * false if a card is named twice. */
static bool read_mask(const char *mask, const card_list *cards, const card_list *slices, card_list *named) {
    bool uuids = names_uuid(mask);
    for (const char *token = mask; token;) {
        const sim_card *card = uuids ? by_uuid(token, cards, slices) : by_number(token, cards);
        if (!card)
            break;
        for (int i = 0; i < named->count; i++)
            if (named->at[i] == card)
                return false;
        named->at[named->count++] = card;
        token = strchr(token, ',');
        token = token ? token + 1 : NULL;
    }
    return true;
}

/* A card with MIG on stands for its first slice, and a process that sees a slice sees no whole card. */
static int resolve(const card_list *named, const card_list *slices, const sim_card **visible) {
    bool taken[SIM_MAX_CARDS] = {false};
    int count = 0;
    for (int i = 0; i < named->count; i++)
        for (int k = 0; k < slices->count; k++) {
            const sim_card *slice = slices->at[k];
            if (slice != named->at[i] && slice->parent != named->at[i])
                continue;
            if (!taken[slice->index])
                visible[count++] = slice;
            taken[slice->index] = true;
            break;
        }
    if (count > 0)
        return count;
    for (int i = 0; i < named->count; i++)
        if (!named->at[i]->mig)
            visible[count++] = named->at[i];
    return count;
}

int sim_cuda_visible(const sim_card *visible[SIM_MAX_CARDS], int *count) {
    card_list cards = {0}, slices = {0}, named = {0};
    *count = 0;
    find_usable(&cards, &slices);

    const char *order = getenv("CUDA_DEVICE_ORDER");
    if (!order || strcmp(order, "FASTEST_FIRST") == 0)
        sort_fastest_first(&cards);
    else if (strcmp(order, "PCI_BUS_ID") != 0)
        return SIM_CUDA_INVALID_DEVICE;

    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (!mask)
        named = slices.count > 0 ? slices : cards;
    else if (!read_mask(mask, &cards, &slices, &named))
        return SIM_CUDA_INVALID_DEVICE;
    *count = resolve(&named, &slices, visible);
    return *count > 0 ? 0 : SIM_CUDA_NO_DEVICE;
}
