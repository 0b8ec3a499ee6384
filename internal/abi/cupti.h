/* The part of CUPTI, NVIDIA's tracing interface, that reports new CUDA contexts. */
#ifndef GPUPIN_ABI_CUPTI_H
#define GPUPIN_ABI_CUPTI_H

#include <stdint.h>

#include "cuda.h"

typedef enum {
    CUPTI_SUCCESS = 0,
    CUPTI_ERROR_INVALID_PARAMETER = 1,
    CUPTI_ERROR_INVALID_CONTEXT = 3,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
} CUptiResult;

typedef enum { CUPTI_CB_DOMAIN_RESOURCE = 3 } CUpti_CallbackDomain;
typedef enum { CUPTI_CBID_RESOURCE_CONTEXT_CREATED = 1 } CUpti_CallbackIdResource;
typedef uint32_t CUpti_CallbackId;
typedef struct CUpti_Subscriber_st *CUpti_SubscriberHandle;

typedef struct {
    CUcontext context;
    void *unused[2];
} CUpti_ResourceData;

typedef void (*CUpti_CallbackFunc)(void *user, CUpti_CallbackDomain, CUpti_CallbackId, const void *data);

typedef CUptiResult (*PFN_cuptiSubscribe)(CUpti_SubscriberHandle *, CUpti_CallbackFunc, void *user);
typedef CUptiResult (*PFN_cuptiUnsubscribe)(CUpti_SubscriberHandle);
typedef CUptiResult (*PFN_cuptiEnableCallback)(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                               CUpti_CallbackId);
typedef CUptiResult (*PFN_cuptiGetDeviceId)(CUcontext, uint32_t *ordinal);

#endif
