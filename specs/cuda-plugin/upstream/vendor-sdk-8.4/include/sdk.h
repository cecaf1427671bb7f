#define SDK_SCALE 3
