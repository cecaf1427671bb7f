#include "core.h"
int main() { return call("pull") == "[pull]" ? 0 : 1; }
