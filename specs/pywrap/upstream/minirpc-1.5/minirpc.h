#pragma once
#include <string>
inline std::string rpc_frame(const std::string &body) { return "[" + body; }
