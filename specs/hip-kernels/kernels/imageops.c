#include "imageops.h"
const char *imageops_targets(void) { return TARGETS; }
