// The fake CUPTI. It has one subscriber at a time, as the real one does, and reports only new contexts.
#include <stdatomic.h>

#include "cuda_fake.h"
#include "cupti.h"

static struct CUpti_Subscriber_st {
    atomic_bool taken, wants_contexts;
    CUpti_CallbackFunc callback;
    void *user;
} subscriber;

static void on_context(CUcontext context, CUdevice device) {
    (void)device;
    if (subscriber.wants_contexts)
        subscriber.callback(subscriber.user, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
                            &(CUpti_ResourceData){.context = context});
}

SIM_EXPORT CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                                      void *user) {
    if (!handle)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (atomic_exchange(&subscriber.taken, true))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber.callback = callback;
    subscriber.user = user;
    *handle = &subscriber;
    sim_cuda_on_context(on_context);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    if (handle != &subscriber)
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber.wants_contexts = false;
    subscriber.taken = false;
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                           CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (handle != &subscriber || !subscriber.callback)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        subscriber.wants_contexts = enable != 0;
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *ordinal) {
    if (!context)
        return CUPTI_ERROR_INVALID_CONTEXT;
    *ordinal = (uint32_t)context->device;
    return CUPTI_SUCCESS;
}
