#include "nvml/links.h"

#include "nvml/readings.h"

#include <limits.h>
#include <stddef.h>

enum { MOST_LINKS = 256, LEVELS_APART = 10 /* NVML's numbers for a common ancestor */ };

static gp_nvml_answer count_links(gp_nvml_device device) {
    gp_nvml_answer count = gp_nvml_read_field(device, GP_NVML_FI_DEV_NVLINK_LINK_COUNT, 0);
    if (count.code == 0 && (count.parts[0] == 0 || count.parts[0] > MOST_LINKS)) {
        count.code = GP_NVML_NOT_SUPPORTED;
    }
    return count;
}

/* Returns 1 for up, 0 for down, or NVML's error code negated. NVML says "not supported" for a link
 * that is not connected, which counts as down. */
static int is_up(gp_nvml_device device, unsigned link) {
    unsigned active = 0;
    int code = GP_NVML_CODE(nvmlDeviceGetNvLinkState, device, link, &active);
    if (code == 0 && !active) { /* an idle link may sleep to save power */
        gp_nvml_answer state = gp_nvml_read_field(device, GP_NVML_FI_DEV_NVLINK_GET_STATE, link);
        return gp_is_refusal(state.code)
                   ? -state.code
                   : state.code == 0 && state.parts[0] == GP_NVML_NVLINK_STATE_SLEEP;
    }
    return code == 0 ? 1 : code == GP_NVML_NOT_SUPPORTED ? 0 : -code;
}

/* Returns ULLONG_MAX if any link cannot be read: a later complete sum would look like new errors
 * beside a partial sum. */
static unsigned long long sum_over_links(gp_nvml_device device, unsigned links, unsigned field) {
    unsigned long long sum = ULLONG_MAX;
    for (unsigned link = 0; link < links; link++) {
        gp_nvml_answer count = gp_nvml_read_field(device, field, link);
        if (count.code == 0 && count.parts[0] != ULLONG_MAX) {
            sum = (sum == ULLONG_MAX ? 0 : sum) + count.parts[0];
        } else if (count.code && count.code != GP_NVML_NOT_SUPPORTED) {
            return ULLONG_MAX;
        }
    }
    return sum;
}

static unsigned long long count_errors(gp_nvml_device device, unsigned links) {
    enum { GENERATIONS = 2, KINDS = 3 };
    static const unsigned fields[GENERATIONS][KINDS] = {
        /* Up to Hopper */
        {GP_NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY, GP_NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
         GP_NVML_FI_DEV_NVLINK_ERROR_DL_CRC},
        /* From Blackwell */
        {GP_NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, GP_NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
         GP_NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS},
    };
    unsigned long long total = ULLONG_MAX;
    for (int generation = 0; total == ULLONG_MAX && generation < GENERATIONS; generation++) {
        total = 0;
        for (int kind = 0; total != ULLONG_MAX && kind < KINDS; kind++) {
            unsigned long long sum = sum_over_links(device, links, fields[generation][kind]);
            total = sum == ULLONG_MAX ? sum : total + sum;
        }
    }
    return total;
}

gp_nvml_answer gp_read_nvlinks(gp_nvml_device device) {
    gp_nvml_answer count = count_links(device);
    if (count.code) {
        return count;
    }
    unsigned links = (unsigned)count.parts[0];
    unsigned long long active = 0;
    for (unsigned link = 0; link < links && active != ULLONG_MAX; link++) {
        int up = is_up(device, link);
        active = up < 0 ? ULLONG_MAX : active + (unsigned)up;
    }
    return (gp_nvml_answer){0, {links, active, count_errors(device, links)}};
}

typedef struct {
    int to_switches, to_other;
    bool is_known;
} link_ends;

static link_ends follow_links(gp_nvml_device device, gp_nvml_device other) {
    gp_nvml_answer count = count_links(device);
    gp_nvml_pci wanted = {0};
    link_ends ends = {.is_known = (count.code == 0 || count.code == GP_NVML_NOT_SUPPORTED) &&
                                  GP_NVML_CODE(nvmlDeviceGetPciInfo_v3, other, &wanted) == 0};
    for (unsigned link = 0; count.code == 0 && link < count.parts[0]; link++) {
        int up = is_up(device, link);
        unsigned type = 0;
        gp_nvml_pci remote = {0};
        if (up <= 0) {
            ends.is_known &= up == 0;
        } else if (GP_NVML_CODE(nvmlDeviceGetNvLinkRemoteDeviceType, device, link, &type) == 0 &&
                   type == GP_NVML_NVLINK_DEVICE_TYPE_SWITCH) {
            ends.to_switches++;
        } else {
            ends.is_known &=
                GP_NVML_CODE(nvmlDeviceGetNvLinkRemotePciInfo_v2, device, link, &remote) == 0;
            ends.to_other += remote.domain == wanted.domain && remote.bus == wanted.bus &&
                             remote.device == wanted.device;
        }
    }
    return ends;
}

static gp_route trace_route(gp_nvml_device from, gp_nvml_device to) {
    static const char *const levels[] = {"board",       "switch",    "switches",
                                         "host_bridge", "numa_node", "system"};
    link_ends out = follow_links(from, to);
    link_ends back = follow_links(to, from);
    int by_switches = out.to_switches < back.to_switches ? out.to_switches : back.to_switches;
    unsigned level = 0;
    bool has_level = GP_NVML_CODE(nvmlDeviceGetTopologyCommonAncestor, from, to, &level) == 0 &&
                     level / LEVELS_APART < sizeof levels / sizeof *levels;
    return (gp_route){out.is_known && back.is_known ? out.to_other + by_switches : -1,
                      has_level ? levels[level / LEVELS_APART] : NULL};
}

typedef struct {
    unsigned from, to;
    gp_route route;
} route_question;

static bool answer_route(void *data, gp_error *error) {
    route_question *question = data;
    gp_nvml_device from = NULL;
    gp_nvml_device to = NULL;
    if (!gp_nvml_keep_open(error)) {
        return false;
    }
    /* A GPU that gives no handle is no error: only its own routes stay unknown. */
    if (GP_NVML_CODE(nvmlDeviceGetHandleByIndex_v2, question->from, &from) == 0 &&
        GP_NVML_CODE(nvmlDeviceGetHandleByIndex_v2, question->to, &to) == 0) {
        question->route = trace_route(from, to);
    }
    return true;
}

bool gp_read_route(unsigned from, unsigned to, const gp_monitor *monitor, gp_route *route,
                   gp_error *error) {
    static const gp_task task = {GP_IN_NVML, answer_route, NULL, sizeof(route_question)};
    route_question question = {from, to, {.nvlinks = -1}};
    bool ok = gp_run_task(&task, &question, monitor, error);
    *route = question.route;
    return ok;
}
