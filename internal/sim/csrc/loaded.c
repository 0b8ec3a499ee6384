/* Linked into every fake driver, so that a symbol can be missing before anyone looks it up. */
#include "machine.h"

__attribute__((constructor)) static void loaded(void) {
    sim_hide_symbols((const void *)loaded);
}
