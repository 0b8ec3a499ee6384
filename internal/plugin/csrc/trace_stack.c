/* Says who is calling: the native stack, Python's, and the CUDA runtimes that are loaded. */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include "trace.h"

enum { DEPTH = 64 };

static bool is_library(const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return strncmp(slash ? slash + 1 : path, name, strlen(name)) == 0;
}

bool called_from(const char *library) {
    void *frames[DEPTH];
    Dl_info frame;
    for (int i = 0, count = backtrace(frames, DEPTH); i < count; i++)
        if (dladdr(frames[i], &frame) && is_library(frame.dli_fname, library))
            return true;
    return false;
}

/* A program with C++ names has already loaded the library that can read them. */
static void record_function(FILE *record, void *cxx, const char *symbol) {
    char *(*demangle)(const char *, char *, size_t *, int *) = cxx ? dlsym(cxx, "__cxa_demangle") : NULL;
    char *plain = demangle && strncmp(symbol, "_Z", 2) == 0 ? demangle(symbol, NULL, NULL, &(int){0}) : NULL;
    record_field(record, "function", plain ? plain : symbol);
    free(plain);
}

static void record_native_stack(FILE *record) {
    void *frames[DEPTH], *cxx = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    for (int i = 0, count = backtrace(frames, DEPTH); i < count; i++) {
        const char *call = (const char *)frames[i] - 1; /* The return address may be in the next function. */
        Dl_info frame;
        if (!dladdr(call, &frame))
            continue;
        record_field(record, "file", frame.dli_fname);
        fprintf(record, "&offset=%zu", (size_t)(call - (const char *)frame.dli_fbase));
        record_function(record, cxx, frame.dli_sname ? frame.dli_sname : "");
    }
    if (cxx)
        dlclose(cxx);
}

/* This is what faulthandler calls. It needs no GIL, for which a driver's caller must not wait. */
static void record_python_stack(FILE *record) {
    enum { ROOM = 16 << 10 };
    void *(*this_thread)(void) = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    void (*dump)(int, void *) = dlsym(RTLD_DEFAULT, "_Py_DumpTraceback");
    void *thread = this_thread && dump ? this_thread() : NULL;
    int ends[2];
    if (!thread || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return;
    dump(ends[1], thread);
    char *text = calloc(1, ROOM);
    if (text && read(ends[0], text, ROOM - 1) > 0)
        record_field(record, "python", text);
    free(text);
    close(ends[0]);
    close(ends[1]);
}

void record_stack(FILE *record) {
    record_native_stack(record);
    record_python_stack(record);
    dlerror(); /* The program must not find an error that our look-ups left. */
}

static int record_if_runtime(struct dl_phdr_info *library, size_t size, void *record) {
    (void)size;
    if (is_library(library->dlpi_name, "libcudart"))
        record_field(record, "runtime", library->dlpi_name);
    return 0;
}

void record_runtimes(FILE *record) {
    dl_iterate_phdr(record_if_runtime, record);
}
