extern "C" __attribute__((global)) void brightness(float *pixels, float gain) {
    pixels[__builtin_amdgcn_workitem_id_x()] *= gain;
}
