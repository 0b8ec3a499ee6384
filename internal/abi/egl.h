/* The part of EGL, of libglvnd's vendor interface and of OpenGL that gpupin uses. */
#ifndef GPUPIN_ABI_EGL_H
#define GPUPIN_ABI_EGL_H

#include <stdint.h>

typedef int32_t EGLint;
typedef unsigned int EGLBoolean, EGLenum;
typedef intptr_t EGLAttrib;
typedef void *EGLDisplay, *EGLConfig, *EGLContext, *EGLSurface, *EGLDeviceEXT, *EGLClientBuffer,
    *EGLNativeDisplayType;
typedef uintptr_t EGLNativeWindowType, EGLNativePixmapType;
typedef void (*__eglMustCastToProperFunctionPointerType)(void);

#define EGL_FALSE 0
#define EGL_TRUE 1
#define EGL_NONE 0x3038
#define EGL_DEFAULT_DISPLAY ((EGLNativeDisplayType)0)
#define EGL_NO_DISPLAY ((EGLDisplay)0)
#define EGL_NO_CONTEXT ((EGLContext)0)
#define EGL_NO_SURFACE ((EGLSurface)0)
#define EGL_NO_DEVICE_EXT ((EGLDeviceEXT)0)
#define EGL_NO_CONFIG_KHR ((EGLConfig)0)

#define EGL_SUCCESS 0x3000
#define EGL_NOT_INITIALIZED 0x3001
#define EGL_BAD_ACCESS 0x3002
#define EGL_BAD_ALLOC 0x3003
#define EGL_BAD_ATTRIBUTE 0x3004
#define EGL_BAD_CONFIG 0x3005
#define EGL_BAD_CONTEXT 0x3006
#define EGL_BAD_DISPLAY 0x3008
#define EGL_BAD_MATCH 0x3009
#define EGL_BAD_PARAMETER 0x300C
#define EGL_BAD_DEVICE_EXT 0x322B

#define EGL_VENDOR 0x3053
#define EGL_VERSION 0x3054
#define EGL_EXTENSIONS 0x3055
#define EGL_CLIENT_APIS 0x308D
#define EGL_OPENGL_ES_API 0x30A0
#define EGL_OPENGL_API 0x30A2

#define EGL_ALPHA_SIZE 0x3021
#define EGL_BLUE_SIZE 0x3022
#define EGL_GREEN_SIZE 0x3023
#define EGL_RED_SIZE 0x3024
#define EGL_DEPTH_SIZE 0x3025
#define EGL_SURFACE_TYPE 0x3033
#define EGL_RENDERABLE_TYPE 0x3040
#define EGL_HEIGHT 0x3056
#define EGL_WIDTH 0x3057
#define EGL_DRAW 0x3059
#define EGL_READ 0x305A
#define EGL_PBUFFER_BIT 0x0001
#define EGL_OPENGL_ES2_BIT 0x0004
#define EGL_OPENGL_BIT 0x0008
#define EGL_CONTEXT_MAJOR_VERSION 0x3098
#define EGL_CONTEXT_MINOR_VERSION 0x30FB
#define EGL_CONTEXT_OPENGL_PROFILE_MASK 0x30FD
#define EGL_CONTEXT_OPENGL_CORE_PROFILE_BIT 0x0001

#define EGL_PLATFORM_DEVICE_EXT 0x313F
#define EGL_PLATFORM_X11_KHR 0x31D5
#define EGL_PLATFORM_GBM_KHR 0x31D7
#define EGL_PLATFORM_WAYLAND_KHR 0x31D8
#define EGL_PLATFORM_XCB_EXT 0x31DC
#define EGL_PLATFORM_SURFACELESS_MESA 0x31DD

#define EGL_DEVICE_EXT 0x322C               /* EGL_EXT_device_query */
#define EGL_DRM_DEVICE_FILE_EXT 0x3233      /* EGL_EXT_device_drm */
#define EGL_CUDA_DEVICE_NV 0x323A           /* EGL_NV_device_cuda; asking starts CUDA */
#define EGL_DEVICE_UUID_EXT 0x335C          /* EGL_EXT_device_persistent_id */
#define EGL_DRIVER_UUID_EXT 0x335D          /* EGL_EXT_device_persistent_id */
#define EGL_DRIVER_NAME_EXT 0x335E          /* EGL_EXT_device_persistent_id */
#define EGL_RENDERER_EXT 0x335F             /* EGL_EXT_device_query_name */
#define EGL_DRM_RENDER_NODE_FILE_EXT 0x3377 /* EGL_EXT_device_drm_render_node */

typedef __eglMustCastToProperFunctionPointerType (*PFNEGLGETPROCADDRESSPROC)(const char *name);
typedef EGLint (*PFNEGLGETERRORPROC)(void);
typedef EGLDisplay (*PFNEGLGETDISPLAYPROC)(EGLNativeDisplayType);
typedef EGLDisplay (*PFNEGLGETPLATFORMDISPLAYPROC)(EGLenum platform, void *native, const EGLAttrib *);
typedef EGLDisplay (*PFNEGLGETPLATFORMDISPLAYEXTPROC)(EGLenum platform, void *native, const EGLint *);
typedef EGLBoolean (*PFNEGLINITIALIZEPROC)(EGLDisplay, EGLint *major, EGLint *minor);
typedef EGLBoolean (*PFNEGLTERMINATEPROC)(EGLDisplay);
typedef const char *(*PFNEGLQUERYSTRINGPROC)(EGLDisplay, EGLint name);
typedef EGLBoolean (*PFNEGLBINDAPIPROC)(EGLenum api);
typedef EGLenum (*PFNEGLQUERYAPIPROC)(void);
typedef EGLBoolean (*PFNEGLCHOOSECONFIGPROC)(EGLDisplay, const EGLint *wanted, EGLConfig *, EGLint room,
                                             EGLint *count);
typedef EGLContext (*PFNEGLCREATECONTEXTPROC)(EGLDisplay, EGLConfig, EGLContext share, const EGLint *);
typedef EGLBoolean (*PFNEGLDESTROYCONTEXTPROC)(EGLDisplay, EGLContext);
typedef EGLSurface (*PFNEGLCREATEPBUFFERSURFACEPROC)(EGLDisplay, EGLConfig, const EGLint *);
typedef EGLBoolean (*PFNEGLDESTROYSURFACEPROC)(EGLDisplay, EGLSurface);
typedef EGLBoolean (*PFNEGLMAKECURRENTPROC)(EGLDisplay, EGLSurface draw, EGLSurface read, EGLContext);
typedef EGLContext (*PFNEGLGETCURRENTCONTEXTPROC)(void);
typedef EGLDisplay (*PFNEGLGETCURRENTDISPLAYPROC)(void);
typedef EGLSurface (*PFNEGLGETCURRENTSURFACEPROC)(EGLint which);
typedef EGLBoolean (*PFNEGLRELEASETHREADPROC)(void);

typedef EGLBoolean (*PFNEGLQUERYDEVICESEXTPROC)(EGLint room, EGLDeviceEXT *, EGLint *count);
typedef const char *(*PFNEGLQUERYDEVICESTRINGEXTPROC)(EGLDeviceEXT, EGLint name);
typedef EGLBoolean (*PFNEGLQUERYDEVICEATTRIBEXTPROC)(EGLDeviceEXT, EGLint name, EGLAttrib *value);
typedef EGLBoolean (*PFNEGLQUERYDEVICEBINARYEXTPROC)(EGLDeviceEXT, EGLint name, EGLint room, void *value,
                                                     EGLint *size);
typedef EGLBoolean (*PFNEGLQUERYDISPLAYATTRIBEXTPROC)(EGLDisplay, EGLint name, EGLAttrib *value);

/* OpenGL */

typedef unsigned int GLenum;
typedef unsigned char GLboolean, GLubyte;

#define GL_VENDOR 0x1F00
#define GL_RENDERER 0x1F01
#define GL_VERSION 0x1F02
#define GL_DEVICE_UUID_EXT 0x9597

typedef const GLubyte *(*PFNGLGETSTRINGPROC)(GLenum name);

/* libglvnd's vendor interface. The high half of a version is the major number, which must match. */

#define EGL_VENDOR_ABI_MAJOR_VERSION 0
#define EGL_VENDOR_ABI_MINOR_VERSION 2
enum { __EGL_VENDOR_STRING_PLATFORM_EXTENSIONS = 0 };

typedef struct __EGLvendorInfoRec __EGLvendorInfo;

/* What libEGL offers a vendor. */
typedef struct {
    void (*threadInit)(void);
    EGLenum (*getCurrentApi)(void);
    __EGLvendorInfo *(*getCurrentVendor)(void);
    EGLContext (*getCurrentContext)(void);
    EGLDisplay (*getCurrentDisplay)(void);
    EGLSurface (*getCurrentSurface)(EGLint which);
    __eglMustCastToProperFunctionPointerType (*fetchDispatchEntry)(__EGLvendorInfo *, int index);
    void (*setEGLError)(EGLint error);
    EGLBoolean (*setLastVendor)(__EGLvendorInfo *);
    __EGLvendorInfo *(*getVendorFromDisplay)(EGLDisplay);
    __EGLvendorInfo *(*getVendorFromDevice)(EGLDeviceEXT);
    EGLBoolean (*setVendorForDevice)(EGLDeviceEXT, __EGLvendorInfo *); /* since 0.2 */
} __EGLapiExports;

/* What a vendor fills in for libEGL. */
typedef struct {
    EGLDisplay (*getPlatformDisplay)(EGLenum platform, void *native, const EGLAttrib *);
    EGLBoolean (*getSupportsAPI)(EGLenum api);
    const char *(*getVendorString)(int name);
    void *(*getProcAddress)(const char *name);
    void *(*getDispatchAddress)(const char *name);
    void (*setDispatchIndex)(const char *name, int index);
    void *unused[4];
    EGLenum (*findNativeDisplayPlatform)(void *native);
} __EGLapiImports;

/* The type of __egl_Main, the one symbol that a vendor exports. */
typedef EGLBoolean (*__PFNEGLMAINPROC)(uint32_t version, const __EGLapiExports *, __EGLvendorInfo *,
                                       __EGLapiImports *);

#endif
