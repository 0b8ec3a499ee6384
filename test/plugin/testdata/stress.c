/* stress threads|fork|reload: lists every API's devices over and over, and fails unless each has two. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "egl.h"
#include "opencl.h"
#include "vulkan.h"

enum { PINNED = 2, ROOM = 64, THREADS = 8, ROUNDS = 10 };

#define CALL(name) ((PFN_##name)dlsym(library, #name))
#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), _exit(1)))

static void ask_cuda(void *library) {
    int (*initialize)(void) = dlsym(library, "InitializeInjection");
    MUST(initialize && initialize());
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    MUST(mask && strchr(mask, ',') && strchr(mask, ',') == strrchr(mask, ','));
}

static void ask_opencl(void *library) {
    cl_platform_id platform;
    cl_device_id devices[ROOM];
    cl_uint count = 0;
    MUST(CALL(clGetPlatformIDs)(1, &platform, &count) == CL_SUCCESS && count == 1);
    MUST(CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, ROOM, devices, &count) == CL_SUCCESS);
    MUST(count == PINNED);
}

static void ask_egl(void *library) {
    PFNEGLGETPROCADDRESSPROC find = dlsym(library, "eglGetProcAddress");
    PFNEGLQUERYDEVICESEXTPROC query = (void *)find("eglQueryDevicesEXT");
    EGLDeviceEXT devices[ROOM];
    EGLint count = 0;
    MUST(query && query(ROOM, devices, &count) && count == PINNED);
    MUST(((PFNEGLGETDISPLAYPROC)dlsym(library, "eglGetDisplay"))(EGL_DEFAULT_DISPLAY));
}

static void ask_vulkan(void *library) {
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkPhysicalDeviceGroupProperties group = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GROUP_PROPERTIES};
    VkInstance instance;
    VkPhysicalDevice devices[ROOM];
    uint32_t count = ROOM;
    MUST(CALL(vkCreateInstance)(&info, NULL, &instance) == VK_SUCCESS);
    MUST(CALL(vkEnumeratePhysicalDevices)(instance, &count, devices) == VK_SUCCESS && count == PINNED);
    count = 1;
    MUST(CALL(vkEnumeratePhysicalDeviceGroups)(instance, &count, &group) == VK_SUCCESS);
    MUST(group.physicalDeviceCount == PINNED);
    CALL(vkDestroyInstance)(instance, NULL);
}

static struct {
    const char *file;
    void (*ask)(void *library);
    void *library;
} apis[] = {{NULL, ask_cuda, NULL},
            {"libOpenCL.so.1", ask_opencl, NULL},
            {"libEGL.so.1", ask_egl, NULL},
            {"libvulkan.so.1", ask_vulkan, NULL}};

enum { EGL = 2, APIS = sizeof apis / sizeof *apis };

static void load(void) {
    for (int i = 0; i < APIS; i++)
        MUST(apis[i].library = dlopen(apis[i].file, RTLD_LAZY));
}

static void ask_all(long first) {
    for (int i = 0; i < APIS; i++)
        apis[(first + i) % APIS].ask(apis[(first + i) % APIS].library);
}

static pthread_barrier_t start;

/* EGL starts first. Its wrappers are copies of the plug-in, and share no lock with the one that sets the
 * mask. */
static void *race(void *number) {
    pthread_barrier_wait(&start);
    ask_egl(apis[EGL].library);
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++)
        ask_all((long)number);
    return NULL;
}

static void in_threads(void) {
    pthread_t threads[THREADS];
    load();
    pthread_barrier_init(&start, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, race, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* The first child is forked before any API has started, and the others after. */
static void across_fork(void) {
    load();
    for (int round = 0; round < 3; round++) {
        int status;
        pid_t child = fork();
        ask_all(round);
        if (child == 0)
            _exit(0);
        MUST(waitpid(child, &status, 0) == child && status == 0);
    }
}

static void reloading(void) {
    for (int round = 0; round < ROUNDS; round++) {
        load();
        ask_all(round);
        for (int i = 0; i < APIS; i++)
            MUST(dlclose(apis[i].library) == 0);
    }
}

int main(int argc, char **argv) {
    MUST(argc == 2 && (apis[0].file = getenv("CUDA_INJECTION64_PATH")));
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1); /* The plug-in has to rewrite this. */
    if (strcmp(argv[1], "threads") == 0)
        in_threads();
    else if (strcmp(argv[1], "fork") == 0)
        across_fork();
    else
        reloading();
    puts("done");
    return fflush(stdout);
}
