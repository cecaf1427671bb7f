#include <core.h>
#include <pybind11/pybind11.h>
PYBIND11_MODULE(_pywrap, module) { module.def("call", &call); }
