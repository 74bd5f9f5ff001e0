#include "python/module.h"

PyMethodDef gp_stress_methods[] = {{0}};
