/* client STEP...: does real work through the real loaders, a step at a time, and keeps everything open.
 *   opencl N   doubles numbers on device N of platform 0      egl N   clears a pixel on EGL device N
 *   vulkan N   allocates 1 MiB on physical device N           nvml N  prints card N's memory and processes
 *   cuda N     allocates 10 MiB on ordinal N                  egl-cuda N  prints EGL device N's CUDA ordinal
 *   wait 0     waits for standard input to end */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"
#include "egl.h"
#include "nvml.h"
#include "opencl.h"
#include "vulkan.h"

enum { ROOM = 64 };

static void *library;

#define CALL(name) ((PFN_##name)dlsym(library, #name))
#define EGL(type, name) ((type)((PFNEGLGETPROCADDRESSPROC)dlsym(library, "eglGetProcAddress"))(name))
#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static void opencl(int index) {
    const char *source = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }";
    int numbers[] = {1, 2, 3};
    cl_platform_id platform;
    cl_device_id devices[ROOM], owner;
    MUST(CALL(clGetPlatformIDs)(1, &platform, NULL) == CL_SUCCESS);
    MUST(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_GPU, ROOM, devices, NULL) == CL_SUCCESS);
    cl_context context = CALL(clCreateContext)(NULL, 1, &devices[index], NULL, NULL, NULL);
    MUST(!CALL(clCreateCommandQueue)(context, devices[!index], 0, NULL));
    cl_command_queue queue = CALL(clCreateCommandQueue)(context, devices[index], 0, NULL);
    CALL(clGetCommandQueueInfo)(queue, CL_QUEUE_DEVICE, sizeof owner, &owner, NULL);
    MUST(owner == devices[index]);
    cl_mem buffer = CALL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, NULL);
    cl_program program = CALL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
    MUST(CALL(clBuildProgram)(program, 1, &devices[index], "", NULL, NULL) == CL_SUCCESS);
    cl_kernel kernel = CALL(clCreateKernel)(program, "twice", NULL);
    CALL(clSetKernelArg)(kernel, 0, sizeof buffer, &buffer);
    CALL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &(size_t){3}, NULL, 0, NULL, NULL);
    CALL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL);
    printf("%d %d %d\n", numbers[0], numbers[1], numbers[2]);
}

static EGLDeviceEXT egl_device(int index) {
    EGLDeviceEXT devices[ROOM];
    EGLint count;
    MUST(EGL(PFNEGLQUERYDEVICESEXTPROC, "eglQueryDevicesEXT")(ROOM, devices, &count) && index < count);
    return devices[index];
}

static void egl(int index) {
    enum { COLOR_BUFFER = 0x4000, RGBA = 0x1908, UNSIGNED_BYTE = 0x1401 };
    const EGLint wanted[] = {
        EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_RED_SIZE, 8, EGL_NONE};
    const EGLint size[] = {EGL_WIDTH, 1, EGL_HEIGHT, 1, EGL_NONE};
    EGLConfig config;
    EGLint count;
    unsigned char pixel[4];
    EGLDisplay display = EGL(PFNEGLGETPLATFORMDISPLAYPROC, "eglGetPlatformDisplay")(EGL_PLATFORM_DEVICE_EXT,
                                                                                    egl_device(index), NULL);
    MUST(EGL(PFNEGLINITIALIZEPROC, "eglInitialize")(display, NULL, NULL));
    MUST(EGL(PFNEGLBINDAPIPROC, "eglBindAPI")(EGL_OPENGL_API));
    MUST(EGL(PFNEGLCHOOSECONFIGPROC, "eglChooseConfig")(display, wanted, &config, 1, &count) && count == 1);
    EGLSurface surface =
        EGL(PFNEGLCREATEPBUFFERSURFACEPROC, "eglCreatePbufferSurface")(display, config, size);
    EGLContext context =
        EGL(PFNEGLCREATECONTEXTPROC, "eglCreateContext")(display, config, EGL_NO_CONTEXT, NULL);
    MUST(EGL(PFNEGLMAKECURRENTPROC, "eglMakeCurrent")(display, surface, surface, context));
    EGL(void (*)(float, float, float, float), "glClearColor")(1, 0, 1, 1);
    EGL(void (*)(unsigned), "glClear")(COLOR_BUFFER);
    EGL(void (*)(int, int, int, int, GLenum, GLenum, void *), "glReadPixels")
    (0, 0, 1, 1, RGBA, UNSIGNED_BYTE, pixel);
    printf("%s: %d %d %d\n", EGL(PFNGLGETSTRINGPROC, "glGetString")(GL_RENDERER), pixel[0], pixel[1],
           pixel[2]);
}

static void egl_cuda(int index) {
    EGLAttrib ordinal = -1;
    EGL(PFNEGLQUERYDEVICEATTRIBEXTPROC, "eglQueryDeviceAttribEXT")
    (egl_device(index), EGL_CUDA_DEVICE_NV, &ordinal);
    printf("%d\n", (int)ordinal);
}

static void vulkan(int index) {
    VkInstanceCreateInfo instance_info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                      .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos = &queue};
    VkMemoryAllocateInfo memory_info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        .allocationSize = 1 << 20};
    VkInstance instance;
    VkPhysicalDevice physical[ROOM];
    VkDevice device;
    VkDeviceMemory memory;
    MUST(CALL(vkCreateInstance)(&instance_info, NULL, &instance) == VK_SUCCESS);
    MUST(CALL(vkEnumeratePhysicalDevices)(instance, &(uint32_t){ROOM}, physical) == VK_SUCCESS);
    MUST(CALL(vkCreateDevice)(physical[index], &device_info, NULL, &device) == VK_SUCCESS);
    MUST(CALL(vkAllocateMemory)(device, &memory_info, NULL, &memory) == VK_SUCCESS);
}

static void cuda(int ordinal) {
    CUcontext context;
    CUdeviceptr address;
    MUST(CALL(cuInit)(0) == CUDA_SUCCESS &&
         CALL(cuDevicePrimaryCtxRetain)(&context, ordinal) == CUDA_SUCCESS);
    CALL(cuCtxSetCurrent)(context);
    MUST(CALL(cuMemAlloc_v2)(&address, 10 << 20) == CUDA_SUCCESS);
}

static void print_processes(const char *kind, PFN_nvmlDeviceGetComputeRunningProcesses_v3 list,
                            nvmlDevice_t card) {
    nvmlProcessInfo_t processes[ROOM];
    unsigned int count = ROOM;
    MUST(list(card, &count, processes) == NVML_SUCCESS);
    for (unsigned int i = 0; i < count; i++)
        printf("; %s %u has %llu", kind, processes[i].pid, processes[i].usedGpuMemory >> 20);
}

static void nvml(int index) {
    nvmlDevice_t card;
    nvmlMemory_t memory;
    MUST(CALL(nvmlInit_v2)() == NVML_SUCCESS &&
         CALL(nvmlDeviceGetHandleByIndex_v2)(index, &card) == NVML_SUCCESS);
    nvmlReturn_t result = CALL(nvmlDeviceGetMemoryInfo)(card, &memory);
    if (result == NVML_SUCCESS)
        printf("%llu of %llu", memory.used >> 20, memory.total >> 20);
    else
        printf("%s", CALL(nvmlErrorString)(result));
    print_processes("compute", CALL(nvmlDeviceGetComputeRunningProcesses_v3), card);
    print_processes("graphics", CALL(nvmlDeviceGetGraphicsRunningProcesses_v3), card);
    puts("");
}

static void wait_for_input(int unused) {
    (void)unused;
    puts("waiting");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name, *library;
        void (*run)(int);
    } steps[] = {{"opencl", "libOpenCL.so.1", opencl},  {"egl", "libEGL.so.1", egl},
                 {"egl-cuda", "libEGL.so.1", egl_cuda}, {"vulkan", "libvulkan.so.1", vulkan},
                 {"cuda", "libcuda.so.1", cuda},        {"nvml", "libnvidia-ml.so.1", nvml},
                 {"wait", NULL, wait_for_input}};
    for (int arg = 1; arg + 1 < argc; arg += 2)
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (strcmp(argv[arg], steps[i].name) == 0) {
                MUST(library = dlopen(steps[i].library, RTLD_LAZY));
                steps[i].run(atoi(argv[arg + 1]));
            }
}
