/* Records EGL displays when they are initialised. Until then a display is only a handle. */
#include "trace.h"

static void *(*function_of)(const char *);
static PFNEGLINITIALIZEPROC vendor_initialize;

static EGLBoolean initialize(EGLDisplay display, EGLint *major, EGLint *minor) {
    if (!vendor_initialize(display, major, minor))
        return EGL_FALSE;
    PFNEGLQUERYDISPLAYATTRIBEXTPROC query = function_of("eglQueryDisplayAttribEXT");
    PFNEGLGETERRORPROC get_error = function_of("eglGetError");
    gp_egl_functions functions = {function_of("eglQueryDeviceStringEXT"),
                                  function_of("eglQueryDeviceBinaryEXT")};
    gp_device device = {0};
    EGLAttrib handle = 0;
    if (query && functions.query_string && query(display, EGL_DEVICE_EXT, &handle) && handle)
        gp_describe_egl(&device, &functions, (EGLDeviceEXT)handle);
    if (get_error)
        get_error(); /* The program must not find an error that our queries left. */
    record_touch("egl", &device, -1);
    return EGL_TRUE;
}

void *trace_egl(void *(*vendor_function)(const char *), const char *name, void *function) {
    if (!function || strcmp(name, "eglInitialize") != 0 || !tracing())
        return function;
    function_of = vendor_function;
    vendor_initialize = function;
    return initialize;
}
