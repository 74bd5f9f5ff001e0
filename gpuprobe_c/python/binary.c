#include "python/module.h"

PyMethodDef gp_binary_methods[] = {{0}};
