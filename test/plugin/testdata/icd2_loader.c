/* icd2_loader LIBRARY: does what a loader of cl_khr_icd 2.0 does with a driver, which Debian's cannot yet. It
 * prints the buses of the devices, and makes a context by type. */
#include <dlfcn.h>
#include <stdio.h>

#include "opencl.h"

#define CALL(name) ((PFN_##name)by_name(platform, #name))

int main(int argc, char **argv) {
    PFN_clGetExtensionFunctionAddress find =
        dlsym(dlopen(argv[argc - 1], RTLD_NOW), "clGetExtensionFunctionAddress");
    PFN_clIcdGetPlatformIDsKHR get_platforms = find("clIcdGetPlatformIDsKHR");
    PFN_clIcdGetFunctionAddressForPlatformKHR by_name = find("clIcdGetFunctionAddressForPlatformKHR");
    PFN_clIcdSetPlatformDispatchDataKHR set_data = find("clIcdSetPlatformDispatchDataKHR");
    cl_platform_id platform;
    if (get_platforms(1, &platform, NULL) != CL_SUCCESS ||
        (intptr_t)(*(cl_icd_dispatch **)platform)->clGetPlatformIDs != CL_ICD2_TAG_KHR ||
        set_data(platform, &platform) != CL_SUCCESS)
        return 1;

    cl_device_id devices[8];
    cl_uint count = 0;
    CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 8, devices, &count);
    printf("devices");
    for (cl_uint i = 0; i < count; i++) {
        cl_device_pci_bus_info_khr at;
        CALL(clGetDeviceInfo)(devices[i], CL_DEVICE_PCI_BUS_INFO_KHR, sizeof at, &at, NULL);
        printf(" %u", at.pci_bus);
    }
    printf(", context on");
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    /* The test's driver returns the loader's data for a context. */
    void *context = CALL(clCreateContextFromType)(properties, CL_DEVICE_TYPE_GPU, NULL, NULL, NULL);
    puts("");
    return context != &platform;
}
