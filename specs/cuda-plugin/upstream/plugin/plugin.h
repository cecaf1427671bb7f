#pragma once
#include <stddef.h>
extern "C" int plugin_scale(float *values, int count);  // Gives a CUDA error code.
extern "C" size_t plugin_cudnn_version();
