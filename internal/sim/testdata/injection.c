/* An injection library that replaces the mask. */
#include <stdlib.h>

int InitializeInjection(void) {
    return setenv("CUDA_VISIBLE_DEVICES", "6", 1) == 0;
}
