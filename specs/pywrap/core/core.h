#pragma once
#include <string>
std::string call(const std::string &operation);
