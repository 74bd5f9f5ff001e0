/* What the driver's Xid codes mean. The actions are those of NVIDIA's catalogue for Ampere and
 * later. */
#pragma once

typedef enum {
    GP_XID_OF_PROGRAM, /* caused by a bug in a program, not by the GPU */
    GP_XID_HARMLESS,
    GP_XID_DOUBTFUL,
    GP_XID_GRAVE,
    GP_XID_AS_LINE_SAYS, /* by the word "Fatal", or by the recovery action that it names */
} gp_xid_severity;

typedef struct {
    int first, last; /* the range of codes that this row describes */
    gp_xid_severity severity;
    const char *action, *meaning;
} gp_xid;

enum { GP_XID_OFF_THE_BUS = 79, GP_XID_RECOVERY_ACTION = 154 };

/* Never returns NULL. An unknown code is GP_XID_DOUBTFUL, and its `meaning` is NULL. */
const gp_xid *gp_find_xid(int code);

/* Looks up an SXid, which is an NVSwitch's error code. Never returns NULL. */
const gp_xid *gp_find_sxid(int code);

const char *gp_xid_severity_name(gp_xid_severity severity);
