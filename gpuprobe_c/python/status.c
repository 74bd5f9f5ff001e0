#include "python/module.h"

PyMethodDef gp_status_methods[] = {{0}};
