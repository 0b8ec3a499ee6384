/* Records Vulkan devices. The layer joins a device's chain only to see it made: it hands out the next layer's
 * functions, so no later call passes through it. */
#include "trace.h"

typedef struct chain {
    struct chain *next;
    void *key;
    PFN_vkGetDeviceProcAddr get_function;
} chain;

/* Links are never freed, so that reading needs no lock. A key that recurs reuses its link. */
static chain *chains;

static chain *chain_of(VkDevice device) {
    chain *found = __atomic_load_n(&chains, __ATOMIC_ACQUIRE);
    while (found && found->key != *(void **)device)
        found = found->next;
    return found;
}

static void remember(VkDevice device, PFN_vkGetDeviceProcAddr get_function, chain *spare) {
    chain *old = chain_of(device);
    if (old) {
        old->get_function = get_function;
        free(spare);
        return;
    }
    *spare = (chain){.key = *(void **)device, .get_function = get_function};
    while (
        !__atomic_compare_exchange_n(&chains, &spare->next, spare, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        continue;
}

/* Takes this layer's link off the loader's chain, and returns it. */
static const VkLayerDeviceLink *next_layer(const VkDeviceCreateInfo *info) {
    for (VkLayerDeviceCreateInfo *link = (void *)info->pNext; link; link = (void *)link->pNext) {
        if (link->sType == VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO &&
            link->function == VK_LAYER_LINK_INFO) {
            const VkLayerDeviceLink *next = link->u.pLayerInfo;
            link->u.pLayerInfo = next->pNext;
            return next;
        }
    }
    return NULL;
}

VkResult traced_device(VkInstance instance, const gp_vulkan_functions *functions, VkPhysicalDevice physical,
                       const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator,
                       VkDevice *device) {
    const VkLayerDeviceLink *next = next_layer(info);
    if (!next)
        return VK_ERROR_INITIALIZATION_FAILED;
    chain *spare = malloc(sizeof *spare);
    if (!spare)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    PFN_vkCreateDevice create =
        (PFN_vkCreateDevice)next->pfnNextGetInstanceProcAddr(instance, "vkCreateDevice");
    VkResult result = create(physical, info, allocator, device);
    if (result != VK_SUCCESS) {
        free(spare);
        return result;
    }
    remember(*device, next->pfnNextGetDeviceProcAddr, spare);
    gp_device described;
    gp_describe_vulkan(&described, functions, physical);
    record_touch("vulkan", &described, -1);
    return VK_SUCCESS;
}

PFN_vkVoidFunction traced_device_function(VkDevice device, const char *name) {
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)traced_device_function;
    const chain *found = device ? chain_of(device) : NULL;
    return found ? found->get_function(device, name) : NULL;
}
