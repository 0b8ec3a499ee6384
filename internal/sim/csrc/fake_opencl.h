/* Shared by the two halves of the fake OpenCL driver: its own platforms and devices, and the work that it
 * hands to PoCL. */
#ifndef GPUSIM_FAKE_OPENCL_H
#define GPUSIM_FAKE_OPENCL_H

#include "machine.h"
#include "opencl.h"

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch;
};

struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
    cl_platform_id platform;
    const sim_device *device;
};

typedef struct {
    cl_icd_dispatch call;
    cl_platform_id platform;
    cl_device_id device;
} real_opencl;

typedef void (*context_callback)(const char *, const void *, size_t, void *);

/* Loads PoCL the first time, which is slow. Returns NULL if it is not installed. */
const real_opencl *pocl(void);

bool is_own_device(cl_device_id device);

/* Answers a clGet...Info query. */
cl_int give(const void *answer, size_t length, size_t room, void *value, size_t *size);

cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                          context_callback notify, void *data, cl_int *error);

#endif
