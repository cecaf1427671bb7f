#include "parsers/text/parser.h"
#include "plugin.h"
#include <cudnn.h>
#include <sdk.h>

__global__ void scale(float *values, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) values[index] = values[index] * SDK_SCALE + PARSED_BIAS;
}

int plugin_scale(float *values, int count) {
    float *device;
    size_t size = count * sizeof(float);
    if (cudaError_t error = cudaMalloc(&device, size)) return error;
    cudaMemcpy(device, values, size, cudaMemcpyHostToDevice);
    scale<<<(count + 255) / 256, 256>>>(device, count);
    cudaError_t error = cudaGetLastError();
    if (!error) error = cudaMemcpy(values, device, size, cudaMemcpyDeviceToHost);
    cudaFree(device);
    return error;
}

size_t plugin_cudnn_version() { return cudnnGetVersion(); }
