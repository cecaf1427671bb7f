#include "core.h"
#include <minirpc.h>
std::string call(const std::string &operation) { return rpc_frame(operation); }
