/* The threads of a process take turns at an allocation trial and at a temporary context, since
 * either would spoil the answer of another trial. */
#pragma once

#include "gpu/error.h"

/* Waits for the turn, until `monitor` says to stop. If this is true, call gp_end_turn(). */
bool gp_take_turn(const gp_monitor *monitor, gp_error *error);
void gp_end_turn(void);
