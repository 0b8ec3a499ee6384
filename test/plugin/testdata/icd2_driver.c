/* An OpenCL driver of cl_khr_icd 2.0 with three NVIDIA cards, on buses 1 to 3. Its table holds only the tags,
 * so every function must be asked for by name. Making a context prints the buses of its devices. */
#include <stdio.h>
#include <string.h>

#include "opencl.h"

static cl_icd_dispatch table = {.clGetPlatformIDs = (void *)CL_ICD2_TAG_KHR,
                                .clUnloadCompiler = (void *)CL_ICD2_TAG_KHR};

static struct _cl_platform_id {
    cl_icd_dispatch *table;
    void *loader_data;
} platform = {&table, NULL};

static struct _cl_device_id {
    cl_icd_dispatch *table;
    void *loader_data;
    cl_uint bus;
} devices[] = {{&table, NULL, 1}, {&table, NULL, 2}, {&table, NULL, 3}};

static cl_int get_platforms(cl_uint room, cl_platform_id *found, cl_uint *count) {
    if (room)
        *found = &platform;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

static cl_int get_platform_info(void) {
    return CL_INVALID_VALUE;
}

static cl_int get_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *found,
                          cl_uint *count) {
    (void)id, (void)type;
    for (*count = 0; *count < 3 && *count < room; ++*count)
        found[*count] = &devices[*count];
    return CL_SUCCESS;
}

static cl_int get_device_info(cl_device_id device, cl_device_info key, size_t room, void *value,
                              size_t *size) {
    (void)room, (void)size;
    if (key == CL_DEVICE_TYPE)
        *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    else if (key == CL_DEVICE_VENDOR_ID)
        *(cl_uint *)value = 0x10de;
    else if (key == CL_DEVICE_PCI_BUS_INFO_KHR)
        *(cl_device_pci_bus_info_khr *)value = (cl_device_pci_bus_info_khr){.pci_bus = device->bus};
    else
        return CL_INVALID_VALUE;
    return CL_SUCCESS;
}

static cl_context create_context(const void *properties, cl_uint count, const cl_device_id *members) {
    (void)properties;
    for (cl_uint i = 0; i < count; i++)
        printf(" %u", members[i]->bus);
    return platform.loader_data;
}

static cl_context create_context_from_type(const void *properties) {
    return create_context(properties, 3, (cl_device_id[]){&devices[0], &devices[1], &devices[2]});
}

static cl_int set_loader_data(cl_platform_id id, void *data) {
    id->loader_data = data;
    return CL_SUCCESS;
}

#define OFFER(wanted, function)                                                                              \
    if (strcmp(name, wanted) == 0)                                                                           \
    return (void *)function

static void *by_name(cl_platform_id id, const char *name) {
    (void)id;
    OFFER("clGetPlatformInfo", get_platform_info);
    OFFER("clGetDeviceIDs", get_devices);
    OFFER("clGetDeviceInfo", get_device_info);
    OFFER("clCreateContext", create_context);
    OFFER("clCreateContextFromType", create_context_from_type);
    return NULL;
}

void *clGetExtensionFunctionAddress(const char *name) {
    OFFER("clIcdGetPlatformIDsKHR", get_platforms);
    OFFER("clIcdGetFunctionAddressForPlatformKHR", by_name);
    OFFER("clIcdSetPlatformDispatchDataKHR", set_loader_data);
    return NULL;
}
