// The fake libcuda: sharing buffers with OpenGL. Mapping copies the real GL buffer in, and unmapping copies
// it back.
#include "cuda_fake.h"

#include <dlfcn.h>
#include <string.h>

enum {
    GL_BUFFER_SIZE = 0x8764,
    GL_COPY_READ_BUFFER = 0x8F36, // also the name under which its binding is read
    GL_MAP_READ_BIT = 1,
    GL_MAP_WRITE_BIT = 2,
};

struct CUgraphicsResource_st {
    cuda_object object;
    unsigned int buffer;
    size_t size;
    CUdeviceptr mapped;
};

typedef struct {
    unsigned char (*glIsBuffer)(unsigned int buffer);
    void (*glGetIntegerv)(unsigned int name, int *value);
    void (*glBindBuffer)(unsigned int target, unsigned int buffer);
    void (*glGetBufferParameteriv)(unsigned int target, unsigned int name, int *value);
    void *(*glMapBufferRange)(unsigned int target, intptr_t offset, intptr_t length, unsigned int access);
    unsigned char (*glUnmapBuffer)(unsigned int target);
    int previous; // the program's own binding
} gl_binding;

static bool bind_buffer(gl_binding *gl, unsigned int buffer) {
    void *egl = dlopen("libEGL.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!egl)
        return false;
    void *(*find)(const char *) = dlsym(egl, "eglGetProcAddress");
    dlclose(egl);
#define FIND(name) (gl->name = find(#name))
    if (!find || !FIND(glIsBuffer) || !FIND(glGetIntegerv) || !FIND(glBindBuffer) ||
        !FIND(glGetBufferParameteriv) || !FIND(glMapBufferRange) || !FIND(glUnmapBuffer) ||
        !gl->glIsBuffer(buffer))
        return false;
    gl->glGetIntegerv(GL_COPY_READ_BUFFER, &gl->previous);
    gl->glBindBuffer(GL_COPY_READ_BUFFER, buffer);
    return true;
}

static void unbind_buffer(const gl_binding *gl) {
    gl->glBindBuffer(GL_COPY_READ_BUFFER, (unsigned int)gl->previous);
}

static size_t size_of(unsigned int buffer) {
    gl_binding gl;
    int size = 0;
    if (!bind_buffer(&gl, buffer))
        return 0;
    gl.glGetBufferParameteriv(GL_COPY_READ_BUFFER, GL_BUFFER_SIZE, &size);
    unbind_buffer(&gl);
    return (size_t)size;
}

static CUresult transfer(CUgraphicsResource resource, unsigned int access) {
    gl_binding gl;
    if (!bind_buffer(&gl, resource->buffer))
        return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT;
    void *ours = (void *)(uintptr_t)resource->mapped;
    void *theirs = gl.glMapBufferRange(GL_COPY_READ_BUFFER, 0, (intptr_t)resource->size, access);
    if (theirs) {
        bool reading = access == GL_MAP_READ_BIT;
        memcpy(reading ? ours : theirs, reading ? theirs : ours, resource->size);
        gl.glUnmapBuffer(GL_COPY_READ_BUFFER);
    }
    unbind_buffer(&gl);
    return theirs ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
}

SIM_EXPORT CUresult cuGLGetDevices_v2(unsigned int *count, CUdevice *devices, unsigned int room,
                                      CUGLDeviceList list) {
    (void)list;
    TRY(cuda_started());
    const sim_card *card;
    *count = 0;
    if (!sim_gl_current(&card))
        return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT;
    CUdevice device = cuda_ordinal(card);
    if (device < 0)
        return CUDA_ERROR_NO_DEVICE;
    *count = 1;
    if (room > 0)
        devices[0] = device;
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuGraphicsGLRegisterBuffer(CUgraphicsResource *resource, unsigned int buffer,
                                               unsigned int flags) {
    (void)flags;
    LOCKED;
    CUcontext context;
    const sim_card *card;
    TRY(cuda_current(&context));
    if (!sim_gl_current(&card))
        return CUDA_ERROR_INVALID_VALUE;
    if (card != context->card)
        return CUDA_ERROR_INVALID_DEVICE;
    if (size_of(buffer) == 0)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(cuda_object_new(CUDA_GL_BUFFER, sizeof **resource, (void **)resource));
    (*resource)->buffer = buffer;
    return CUDA_SUCCESS;
}

static void forget_mapping(CUgraphicsResource resource) {
    cuda_block *block = cuda_block_at(resource->mapped);
    if (block) {
        block->busy_until = 0; // unmapping is ordered after the stream's work
        cuda_block_free(block);
    }
    resource->mapped = 0;
}

SIM_EXPORT CUresult cuGraphicsUnregisterResource(CUgraphicsResource resource) {
    LOCKED;
    TRY(cuda_object_end(resource, CUDA_GL_BUFFER));
    forget_mapping(resource);
    return CUDA_SUCCESS;
}

static CUresult check_use(CUgraphicsResource resource, CUstream stream) {
    TRY(cuda_stream(&stream));
    TRY(cuda_object_check(resource, CUDA_GL_BUFFER));
    if (resource->object.context != stream->object.context)
        return CUDA_ERROR_INVALID_HANDLE;
    const sim_card *card;
    if (!sim_gl_current(&card) || card != resource->object.context->card)
        return CUDA_ERROR_INVALID_GRAPHICS_CONTEXT;
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuGraphicsMapResources(unsigned int count, CUgraphicsResource *resources,
                                           CUstream stream) {
    LOCKED;
    for (unsigned int i = 0; i < count; i++) {
        CUgraphicsResource resource = resources[i];
        TRY(check_use(resource, stream));
        if (resource->mapped)
            return CUDA_ERROR_ALREADY_MAPPED;
        resource->size = size_of(resource->buffer);
        TRY(cuda_block_new(CU_MEMORYTYPE_DEVICE, false, resource->size, &resource->mapped));
        TRY(transfer(resource, GL_MAP_READ_BIT));
    }
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuGraphicsUnmapResources(unsigned int count, CUgraphicsResource *resources,
                                             CUstream stream) {
    LOCKED;
    for (unsigned int i = 0; i < count; i++) {
        TRY(check_use(resources[i], stream));
        if (!resources[i]->mapped)
            return CUDA_ERROR_NOT_MAPPED;
        TRY(transfer(resources[i], GL_MAP_WRITE_BIT));
        forget_mapping(resources[i]);
    }
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuGraphicsResourceGetMappedPointer_v2(CUdeviceptr *address, size_t *bytes,
                                                          CUgraphicsResource resource) {
    LOCKED;
    TRY(cuda_object_check(resource, CUDA_GL_BUFFER));
    if (!resource->mapped)
        return CUDA_ERROR_NOT_MAPPED;
    *address = resource->mapped;
    *bytes = resource->size;
    return CUDA_SUCCESS;
}
