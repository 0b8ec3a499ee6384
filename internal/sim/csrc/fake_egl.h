/* Shared by the two halves of the fake EGL vendor: its devices, and the displays that draw with real Mesa. */
#ifndef GPUSIM_FAKE_EGL_H
#define GPUSIM_FAKE_EGL_H

#include "egl.h"
#include "machine.h"

typedef struct {
    const char *name;
    void *address;
} named_function;

extern const sim_driver *driver;
extern const __EGLapiExports *libegl;

/* Sets this thread's error, and returns whether it is EGL_SUCCESS. */
EGLBoolean report(EGLint error);

/* Starts the driver once, and returns how many devices it has. An EGLDeviceEXT points at one of them. */
int device_count(void);
bool is_own_device(const sim_device *device);

EGLDisplay display_of(const sim_device *device);

/* Loads Mesa into libEGL's place for this vendor, when a display is first initialised. */
void prepare_mesa(uint32_t version, __EGLvendorInfo *vendor);

/* Returns an EGL function that takes a display, or a GL function. */
void *find_display_function(const char *name);

#endif
