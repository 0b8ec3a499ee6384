/* DLPack capsules for the Python package. Their deleters cannot be ctypes callbacks: a consumer may call one
 * while an exception is on its way up, which a callback would destroy, or after the interpreter has ended. */
#include "dlpack.h"

#include <dlfcn.h>
#include <pthread.h>

#include "plugin.h"

/* Functions of CPython's stable ABI, taken from the process that loaded us. */
static struct {
    int (*is_initialized)(void);
    int (*take_gil)(void);
    void (*release_gil)(int state);
    void (*keep)(void *object);
    void (*drop)(void *object);
    void *(*no_memory)(void);
    void *(*new_capsule)(void *pointer, const char *name, void (*destructor)(void *capsule));
    int (*capsule_is)(void *capsule, const char *name);
    void *(*capsule_pointer)(void *capsule, const char *name);
} python;

static void find_python(void) {
    python.is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    python.take_gil = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    python.release_gil = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    python.keep = dlsym(RTLD_DEFAULT, "Py_IncRef");
    python.drop = dlsym(RTLD_DEFAULT, "Py_DecRef");
    python.no_memory = dlsym(RTLD_DEFAULT, "PyErr_NoMemory");
    python.new_capsule = dlsym(RTLD_DEFAULT, "PyCapsule_New");
    python.capsule_is = dlsym(RTLD_DEFAULT, "PyCapsule_IsValid");
    python.capsule_pointer = dlsym(RTLD_DEFAULT, "PyCapsule_GetPointer");
}

static const char legacy_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

static void drop_owner(void *owner) {
    if (!python.is_initialized())
        return;
    int state = python.take_gil();
    python.drop(owner);
    python.release_gil(state);
}

static void delete_legacy(DLManagedTensor *managed) {
    drop_owner(managed->manager_ctx);
    free(managed);
}

static void delete_versioned(DLManagedTensorVersioned *managed) {
    drop_owner(managed->manager_ctx);
    free(managed);
}

/* A consumer renames the capsule, and then calls the deleter itself. */
static void destroy_capsule(void *capsule) {
    if (python.capsule_is(capsule, legacy_name))
        delete_legacy(python.capsule_pointer(capsule, legacy_name));
    else if (python.capsule_is(capsule, versioned_name))
        delete_versioned(python.capsule_pointer(capsule, versioned_name));
}

/* Returns a new capsule for a tensor whose shape and strides live as long as owner does, which the capsule
 * keeps alive. The caller holds the GIL. */
EXPORT void *gpupin_dlpack_capsule(const DLTensor *tensor, void *owner, bool versioned, bool read_only) {
    static pthread_once_t found = PTHREAD_ONCE_INIT;
    pthread_once(&found, find_python);
    union {
        DLManagedTensor legacy;
        DLManagedTensorVersioned versioned;
    } *managed = malloc(sizeof *managed);
    if (!managed)
        return python.no_memory();
    if (versioned)
        managed->versioned = (DLManagedTensorVersioned){
            .version = {DLPACK_MAJOR_VERSION, 0},
            .manager_ctx = owner,
            .deleter = delete_versioned,
            .flags = read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
            .dl_tensor = *tensor,
        };
    else
        managed->legacy = (DLManagedTensor){*tensor, owner, delete_legacy};

    void *capsule = python.new_capsule(managed, versioned ? versioned_name : legacy_name, destroy_capsule);
    if (capsule)
        python.keep(owner);
    else
        free(managed);
    return capsule;
}
