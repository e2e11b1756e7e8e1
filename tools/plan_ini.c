#include "plan_ini.h"

#include <string.h>

static const char *const layer_roles[] = {"attention", "ffn", "shared_experts", "experts"};
enum { LAYER_ROLES = sizeof layer_roles / sizeof *layer_roles };

/* The device of the role's largest tensor, or "". Rules for single tensors come later in the file, and win.
 */
static const char *device_of(const json_t *tensors, int layer, const char *role) {
    const json_t *tensor, *largest = NULL;
    size_t i;
    json_array_foreach(tensors, i, tensor) {
        if (cli_number(tensor, "layer") == layer && !strcmp(cli_text(tensor, "role"), role) &&
            cli_number(tensor, "bytes") > cli_number(largest, "bytes"))
            largest = tensor;
    }
    return cli_text(largest, "device");
}

static bool are_alike(const json_t *tensors, int layer, int other) {
    size_t role = 0;
    while (role < LAYER_ROLES && !strcmp(device_of(tensors, layer, layer_roles[role]),
                                         device_of(tensors, other, layer_roles[role])))
        role++;
    return role == LAYER_ROLES;
}

static void print_layers(const json_t *tensors, int first, int last) {
    const char *whole = device_of(tensors, first, layer_roles[0]);
    printf(";; [layers %d-%d]\n;; device = %s\n", first, last, whole);
    for (size_t role = 1; role < LAYER_ROLES; role++) {
        const char *device = device_of(tensors, first, layer_roles[role]);
        if (*device && strcmp(device, whole) != 0)
            printf(";; %s = %s\n", layer_roles[role], device);
    }
}

static bool uses_only_the_cpu(const json_t *tensors) {
    size_t i = 0;
    while (i < json_array_size(tensors) && !strcmp(cli_text(json_array_get(tensors, i), "device"), "cpu"))
        i++;
    return i == json_array_size(tensors);
}

void plan_print_choices(const json_t *plan) {
    const json_t *tensors = json_object_get(plan, "tensors"), *device;
    if (uses_only_the_cpu(tensors))
        return;
    /* A tied embedding that shares the output's device is listed once, as the output. */
    const char *output = device_of(tensors, -1, "output"), *embedding = device_of(tensors, -1, "embedding");
    printf(
        "; These were chosen for this machine. To fix or change them, remove each ';;'.\n"
        ";; [model]\n;; context = %.0f\n;; output = %s\n;; embedding = %s\n;; [prefill]\n;; chunk = %.0f\n",
        cli_number(plan, "context"), output, *embedding ? embedding : output, cli_number(plan, "chunk"));
    size_t i;
    json_array_foreach(json_object_get(plan, "devices"), i, device) {
        if (cli_number(device, "expert_slots") > 0)
            printf(";; [device %s]\n;; expert_cache = %.0fB\n", cli_text(device, "name"),
                   cli_number(device, "expert_cache_bytes"));
    }
    int layers = (int)cli_number(json_object_get(plan, "model"), "layers");
    for (int first = 0, end = 1; first < layers; first = end++) {
        while (end < layers && are_alike(tensors, first, end))
            end++;
        print_layers(tensors, first, end - 1);
    }
    putchar('\n');
}
