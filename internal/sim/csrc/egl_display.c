/* The fake EGL vendor's displays. All of them draw on one real display, llvmpipe's, which is never
 * terminated; configs, surfaces and contexts are Mesa's own. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fake_egl.h"

typedef struct {
    const sim_device *device;
    _Atomic bool initialized;
    char vendor[2 * SIM_TEXT];
} display;

typedef struct context {
    struct context *next;
    EGLContext handle;
    display *display;
} context;

static display displays[SIM_MAX_CARDS + 1];
static context *contexts;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread const sim_device *current;

/* Real Mesa */

static struct {
    uint32_t version;
    __EGLvendorInfo *vendor;
    __EGLapiImports imports;
    void *room_for_later_imports[16];
    EGLDisplay _Atomic display;
} mesa;

#define MESA(type, name) ((type)mesa.imports.getProcAddress(name))

void prepare_mesa(uint32_t version, __EGLvendorInfo *vendor) {
    mesa.version = version;
    mesa.vendor = vendor;
}

/* The fake of the same name is outside the search path and has no soname, so this finds the real one. */
static void load_mesa(void) {
    void *library = dlopen("libEGL_mesa.so.0", RTLD_LAZY);
    __PFNEGLMAINPROC start = library ? dlsym(library, "__egl_Main") : NULL;
    if (!start || !start(mesa.version, libegl, mesa.vendor, &mesa.imports))
        return;
    EGLDeviceEXT devices[SIM_MAX_CARDS];
    EGLint count = 0;
    MESA(PFNEGLQUERYDEVICESEXTPROC, "eglQueryDevicesEXT")(SIM_MAX_CARDS, devices, &count);
    for (int i = 0; i < count; i++) {
        const char *extensions =
            MESA(PFNEGLQUERYDEVICESTRINGEXTPROC, "eglQueryDeviceStringEXT")(devices[i], EGL_EXTENSIONS);
        if (!extensions || !strstr(extensions, "EGL_MESA_device_software"))
            continue;
        EGLDisplay software = mesa.imports.getPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, devices[i], NULL);
        if (MESA(PFNEGLINITIALIZEPROC, "eglInitialize")(software, NULL, NULL))
            mesa.display = software;
    }
}

static void take_mesa_error(void) {
    report(MESA(PFNEGLGETERRORPROC, "eglGetError")());
}

/* Displays */

EGLDisplay display_of(const sim_device *device) {
    display *d = &displays[device - driver->devices];
    pthread_mutex_lock(&lock);
    if (!d->device) {
        const char *tag = sim_get()->tagged ? strrchr(device->name, '[') : NULL;
        snprintf(d->vendor, sizeof d->vendor, "%s%s", driver->vendor, tag ? tag - 1 : "");
        d->device = device;
    }
    pthread_mutex_unlock(&lock);
    report(EGL_SUCCESS);
    return d;
}

static bool exists(const display *d) {
    return report(d >= displays && d <= displays + SIM_MAX_CARDS ? EGL_SUCCESS : EGL_BAD_DISPLAY);
}

static bool ready(const display *d) {
    return exists(d) && report(d->initialized ? EGL_SUCCESS : EGL_NOT_INITIALIZED);
}

static EGLBoolean initialize(display *d, EGLint *major, EGLint *minor) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!exists(d))
        return EGL_FALSE;
    if (d->device->card)
        sim_touch(SIM_EGL, driver->name, d->device->card);
    if (!d->device->drivable || pthread_once(&once, load_mesa) != 0 || !mesa.display)
        return report(EGL_NOT_INITIALIZED);
    if (!d->initialized)
        sim_log(SIM_EGL, "display", d->device->card, 0, driver->name);
    d->initialized = true;
    if (major)
        *major = 1;
    if (minor)
        *minor = 5;
    return report(EGL_SUCCESS);
}

static const char *query_string(display *d, EGLint name) {
    if (!d && name == EGL_EXTENSIONS)
        return "EGL_EXT_client_extensions EGL_EXT_platform_base EGL_EXT_device_base "
               "EGL_EXT_device_enumeration "
               "EGL_EXT_device_query EGL_KHR_client_get_all_proc_addresses";
    if (!ready(d))
        return NULL;
    switch (name) {
    case EGL_VENDOR:
        return d->vendor;
    case EGL_VERSION:
        return "1.5";
    case EGL_CLIENT_APIS:
        return "OpenGL OpenGL_ES";
    case EGL_EXTENSIONS: /* only those that add no function, since each would need a dispatcher */
        return "EGL_KHR_create_context EGL_KHR_get_all_proc_addresses EGL_KHR_gl_colorspace "
               "EGL_KHR_no_config_context EGL_KHR_surfaceless_context";
    }
    report(EGL_BAD_PARAMETER);
    return NULL;
}

static EGLBoolean query_display_attrib(display *d, EGLint name, EGLAttrib *value) {
    if (!ready(d))
        return EGL_FALSE;
    if (name != EGL_DEVICE_EXT)
        return report(EGL_BAD_ATTRIBUTE);
    *value = (EGLAttrib)d->device;
    return EGL_TRUE;
}

/* Contexts */

static void count_context(const display *d, const char *event, int change) {
    sim_log(SIM_EGL, event, d->device->card, 0, driver->name);
    if (d->device->card)
        sim_count_context(d->device->card, SIM_GRAPHICS, change);
}

static bool owns(const display *d, EGLContext handle) {
    pthread_mutex_lock(&lock);
    const context *c = contexts;
    while (c && (c->handle != handle || c->display != d))
        c = c->next;
    pthread_mutex_unlock(&lock);
    return report(c ? EGL_SUCCESS : EGL_BAD_CONTEXT);
}

static EGLContext create_context(display *d, EGLConfig config, EGLContext share, const EGLint *attributes) {
    if (!ready(d) || (share && !owns(d, share)))
        return EGL_NO_CONTEXT;
    MESA(PFNEGLBINDAPIPROC, "eglBindAPI")(libegl->getCurrentApi());
    EGLContext handle =
        MESA(PFNEGLCREATECONTEXTPROC, "eglCreateContext")(mesa.display, config, share, attributes);
    take_mesa_error();
    if (!handle)
        return EGL_NO_CONTEXT;
    context *c = malloc(sizeof *c);
    if (!c)
        abort();
    pthread_mutex_lock(&lock);
    *c = (context){contexts, handle, d};
    contexts = c;
    pthread_mutex_unlock(&lock);
    count_context(d, "context", 1);
    return handle;
}

/* Destroys one of the display's contexts, or all of them. */
static void destroy_contexts(const display *d, EGLContext only) {
    pthread_mutex_lock(&lock);
    for (context **link = &contexts, *c; (c = *link);) {
        if (c->display != d || (only && c->handle != only)) {
            link = &c->next;
            continue;
        }
        MESA(PFNEGLDESTROYCONTEXTPROC, "eglDestroyContext")(mesa.display, c->handle);
        count_context(d, "context-end", -1);
        *link = c->next;
        free(c);
    }
    pthread_mutex_unlock(&lock);
}

static EGLBoolean destroy_context(display *d, EGLContext handle) {
    if (!ready(d) || !owns(d, handle))
        return EGL_FALSE;
    destroy_contexts(d, handle);
    return EGL_TRUE;
}

static EGLBoolean terminate(display *d) {
    if (!exists(d))
        return EGL_FALSE;
    d->initialized = false;
    destroy_contexts(d, NULL);
    return EGL_TRUE;
}

static void set_current(const sim_device *device) {
    if (device || current)
        sim_set_gl_current(device != NULL, device ? device->card : NULL);
    current = device;
}

static EGLBoolean make_current(display *d, EGLSurface draw, EGLSurface read, EGLContext handle) {
    if (!handle && !current)
        return exists(d);
    if (handle && !(ready(d) && owns(d, handle)))
        return EGL_FALSE;
    EGLBoolean done = MESA(PFNEGLMAKECURRENTPROC, "eglMakeCurrent")(mesa.display, draw, read, handle);
    take_mesa_error();
    if (done)
        set_current(handle ? d->device : NULL);
    return done;
}

static EGLBoolean release_thread(void) {
    if (current)
        MESA(PFNEGLRELEASETHREADPROC, "eglReleaseThread")();
    set_current(NULL);
    return report(EGL_SUCCESS);
}

static EGLBoolean wait_for_drawing(void) {
    if (current)
        MESA(EGLBoolean(*)(void), "eglWaitClient")();
    return report(EGL_SUCCESS);
}

/* Functions that only need the real display in place of ours. Each takes at most four more arguments, all
 * integers or pointers, and returns 0 on failure, so one shape passes them on in the same registers. */
#define FORWARDED(each)                                                                                      \
    each(eglChooseConfig) each(eglGetConfigs) each(eglGetConfigAttrib) each(eglQueryContext)                 \
        each(eglCreatePbufferSurface) each(eglCreatePixmapSurface) each(eglCreateWindowSurface)              \
            each(eglCreatePbufferFromClientBuffer) each(eglDestroySurface) each(eglQuerySurface)             \
                each(eglSurfaceAttrib) each(eglSwapBuffers) each(eglSwapInterval) each(eglCopyBuffers)       \
                    each(eglBindTexImage) each(eglReleaseTexImage) each(eglCreateSync) each(eglDestroySync)  \
                        each(eglClientWaitSync) each(eglWaitSync) each(eglGetSyncAttrib)                     \
                            each(eglCreateImage) each(eglDestroyImage)

typedef uintptr_t word;

static word forward(const char *name, const display *d, word a, word b, word c, word e) {
    if (!ready(d))
        return 0;
    word result = MESA(word(*)(EGLDisplay, word, word, word, word), name)(mesa.display, a, b, c, e);
    take_mesa_error();
    return result;
}

#define DEFINE_FORWARDER(name)                                                                               \
    static word forward_##name(display *d, word a, word b, word c, word e) {                                 \
        return forward(#name, d, a, b, c, e);                                                                \
    }
FORWARDED(DEFINE_FORWARDER)

/* GL names the simulated card. */

static const GLubyte *get_string(GLenum name) {
    if (current && current->card && name == GL_RENDERER)
        return (const GLubyte *)current->name;
    if (current && current->card && name == GL_VENDOR)
        return (const GLubyte *)driver->title;
    return MESA(PFNGLGETSTRINGPROC, "glGetString")(name);
}

static void get_indexed_bytes(GLenum name, unsigned int index, GLubyte *bytes) {
    if (current && current->card && name == GL_DEVICE_UUID_EXT)
        memcpy(bytes, current->uuid, sizeof current->uuid);
    else
        MESA(__typeof__(&get_indexed_bytes), "glGetUnsignedBytei_vEXT")(name, index, bytes);
}

#define NAME_FORWARDER(name) {#name, forward_##name},

static const named_function functions[] = {{"eglInitialize", initialize},
                                           {"eglTerminate", terminate},
                                           {"eglQueryString", query_string},
                                           {"eglQueryDisplayAttribEXT", query_display_attrib},
                                           {"eglCreateContext", create_context},
                                           {"eglDestroyContext", destroy_context},
                                           {"eglMakeCurrent", make_current},
                                           {"eglReleaseThread", release_thread},
                                           {"eglWaitClient", wait_for_drawing},
                                           {"eglWaitGL", wait_for_drawing},
                                           {"eglWaitNative", wait_for_drawing},
                                           {"glGetString", get_string},
                                           {"glGetUnsignedBytei_vEXT", get_indexed_bytes},
                                           FORWARDED(NAME_FORWARDER)};

void *find_display_function(const char *name) {
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(name, functions[i].name) == 0)
            return functions[i].address;
    /* libEGL asks for GL functions only once a context exists. */
    return strncmp(name, "gl", 2) == 0 && mesa.display ? mesa.imports.getProcAddress(name) : NULL;
}
