// The fake libcuda: modules and launches. Of PTX it reads only the target and each kernel's parameters.
#include "cuda_fake.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PARAMETERS = 256,
    MAX_THREADS = 1024,
    MAX_GRID_YZ = 65535,
    DEFAULT_SHARED = 48 << 10,
    MAX_SHARED = 64 << 10
};

struct CUfunc_st {
    CUfunction next;
    CUmodule module;
    char name[SIM_TEXT];
    unsigned max_shared;
    bool opaque; // the fake NVRTC could not size a parameter
    size_t count;
    struct {
        size_t offset, size;
    } parameters[MAX_PARAMETERS];
};

struct CUmod_st {
    cuda_object object;
    CUfunction functions;
    int64_t busy_until;
};

// Reads one ".param .u64 name" or ".param .align 8 .b8 name[16]", which ends at end.
static void add_parameter(CUfunction function, const char *text, const char *end) {
    size_t size = 0, alignment = 0, length = 1;
    for (const char *at = text; at < end; at++) {
        if (*at == '[')
            length = strtoul(at + 1, NULL, 10);
        else if (!size && strncmp(at, ".align", 6) == 0)
            alignment = strtoul(at + 6, NULL, 10);
        else if (*at == '.' && strchr("bfsu", at[1]) && isdigit((unsigned char)at[2]))
            size = strtoul(at + 2, NULL, 10) / 8;
    }
    if (size * length == 0 || function->count == MAX_PARAMETERS) {
        function->opaque = true;
        return;
    }
    size_t n = function->count++;
    size_t used = n ? function->parameters[n - 1].offset + function->parameters[n - 1].size : 0;
    alignment = alignment ? alignment : size;
    function->parameters[n].offset = (used + alignment - 1) / alignment * alignment;
    function->parameters[n].size = size * length;
}

static void add_function(CUmodule module, const char *entry) {
    CUfunction function = calloc(1, sizeof *function);
    if (!function)
        abort();
    *function = (struct CUfunc_st){.next = module->functions, .module = module, .max_shared = DEFAULT_SHARED};
    module->functions = function;
    sscanf(entry, ".entry %255[A-Za-z0-9_$]", function->name);
    const char *end = entry + strcspn(entry, "){");
    for (const char *at = strstr(entry, ".param"); at && at < end; at = strstr(at + 1, ".param"))
        add_parameter(function, at, at + strcspn(at, ",)"));
}

static bool braces_match(const char *text) {
    int depth = 0;
    for (; *text && depth >= 0; text++)
        depth += (*text == '{') - (*text == '}');
    return depth == 0;
}

static CUresult check_image(const char *text, const sim_card *card) {
    if (strncmp(text, "\177ELF", 4) == 0)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (!strstr(text, ".version"))
        return CUDA_ERROR_INVALID_IMAGE;
    const char *line = strstr(text, ".target");
    int target;
    if (!line || sscanf(line, ".target sm_%d", &target) != 1 || !braces_match(text))
        return CUDA_ERROR_INVALID_PTX;
    bool too_new = target > card->compute_major * 10 + card->compute_minor;
    // The fake NVRTC's "cubin" is marked PTX. Like a real one, it serves a single major version.
    if (strstr(text, "// gpusim cubin") && (too_new || target / 10 != card->compute_major))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    return too_new ? CUDA_ERROR_INVALID_PTX : CUDA_SUCCESS;
}

static void explain(unsigned int count, const CUjit_option *options, void **values) {
    char *log = NULL;
    size_t room = 0;
    for (unsigned int i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            room = (uintptr_t)values[i];
    }
    if (log)
        snprintf(log, room, "ptxas fatal : unmatched braces, or a .target that is missing or too new");
}

SIM_EXPORT CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned int count,
                                       CUjit_option *options, void **values) {
    LOCKED;
    CUcontext context;
    TRY(cuda_current(&context));
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult result = check_image(image, context->card);
    if (result == CUDA_ERROR_INVALID_PTX)
        explain(count, options, values);
    TRY(result);
    TRY(cuda_object_new(CUDA_MODULE, sizeof **module, (void **)module));
    for (const char *entry = strstr(image, ".entry"); entry; entry = strstr(entry + 1, ".entry"))
        add_function(*module, entry);
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

SIM_EXPORT CUresult cuModuleUnload(CUmodule module) {
    LOCKED;
    TRY(cuda_object_end(module, CUDA_MODULE));
    if (module->busy_until > cuda_now())
        cuda_log(module->object.context, "fault", 0, "a module was unloaded under queued work");
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    LOCKED;
    TRY(cuda_object_check(module, CUDA_MODULE));
    for (*function = module->functions; *function; *function = (*function)->next)
        if (strcmp((*function)->name, name) == 0)
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

static CUresult check_function(CUfunction function) {
    return cuda_object_check(function ? function->module : NULL, CUDA_MODULE);
}

SIM_EXPORT CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    LOCKED;
    TRY(check_function(function));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = MAX_THREADS;
        return CUDA_SUCCESS;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        *value = (int)function->max_shared;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_VALUE;
}

SIM_EXPORT CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    LOCKED;
    TRY(check_function(function));
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value < 0 || value > MAX_SHARED)
        return CUDA_ERROR_INVALID_VALUE;
    function->max_shared = (unsigned)value;
    return CUDA_SUCCESS;
}

SIM_EXPORT CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    LOCKED;
    TRY(check_function(function));
    if (function->opaque)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (index >= function->count)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = function->parameters[index].offset;
    if (size)
        *size = function->parameters[index].size;
    return CUDA_SUCCESS;
}

// Treats each 8-byte parameter that points into an allocation as memory that the kernel reads.
static void touch_memory(CUfunction function, void **parameters, CUstream stream) {
    CUcontext context = stream->object.context;
    for (size_t i = 0; i < function->count; i++) {
        CUdeviceptr address;
        if (function->parameters[i].size != sizeof address)
            continue;
        memcpy(&address, parameters[i], sizeof address);
        cuda_block *block = cuda_block_at(address);
        if (!block)
            continue;
        cuda_block_use(block, stream);
        if (block->type == CU_MEMORYTYPE_DEVICE && !block->managed && block->context->card != context->card &&
            !context->peers[block->context->device]) {
            cuda_log(context, "fault", 0, "a kernel was given another card's memory");
            context->sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }
}

static void take_time(CUfunction function, void **parameters, CUstream stream) {
    if (strcmp(function->name, "gpusim_sleep") == 0 && function->count > 0 &&
        function->parameters[0].size == 8) {
        int64_t nanoseconds, now = cuda_now();
        memcpy(&nanoseconds, parameters[0], sizeof nanoseconds);
        stream->busy_until = (stream->busy_until > now ? stream->busy_until : now) + nanoseconds;
    }
    CUcontext context = stream->object.context;
    if (stream->busy_until > context->busy_until)
        context->busy_until = stream->busy_until;
    if (stream->busy_until > function->module->busy_until)
        function->module->busy_until = stream->busy_until;
}

SIM_EXPORT CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                                   unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                                   unsigned int block_z, unsigned int shared_bytes, CUstream stream,
                                   void **parameters, void **extra) {
    LOCKED;
    TRY(cuda_stream(&stream));
    TRY(check_function(function));
    CUcontext context = stream->object.context;
    if (function->module->object.context != context)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(context->sticky);
    double threads = (double)block_x * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || grid_x > INT32_MAX || grid_y > MAX_GRID_YZ || grid_z > MAX_GRID_YZ ||
        threads < 1 || threads > MAX_THREADS || shared_bytes > function->max_shared ||
        (function->count > 0 && !parameters && !extra))
        return CUDA_ERROR_INVALID_VALUE;
    if (parameters && !function->opaque) {
        take_time(function, parameters, stream);
        touch_memory(function, parameters, stream);
    }
    cuda_log(context, "launch", 0, function->name);
    return CUDA_SUCCESS;
}
