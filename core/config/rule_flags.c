/* llama.cpp's placement flags, turned into the rules that an INI file would make. */
#include "config/rule_list.h"
#include "config/words.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_GPUS = 16, ALL_LAYERS = 1 << 20, AUTOMATIC = -1 };

bool set_global_device(assignment *a, sluice_error *err) {
    bool is_output = !strcmp(a->setting->option.name, role_name(ROLE_OUTPUT));
    return rules_add(a->config,
                     (placement_rule){.role = is_output ? ROLE_OUTPUT : ROLE_EMBEDDING,
                                      .device = a->value,
                                      .origin = a->origin,
                                      .source = a->file ? RULE_FROM_FILE : RULE_FROM_TENSOR_FLAGS},
                     err);
}

/* -ngl, -ts and -mg together. */
typedef struct {
    int64_t layers; /* the output counts as the first of them */
    double shares[MAX_GPUS], total;
} offload;

static bool parse_gpu_layers(const char *text, offload *o, sluice_error *err) {
    o->layers = same_name(text, "all") ? ALL_LAYERS : AUTOMATIC;
    return same_name(text, "all") || same_name(text, "auto") ||
           parse_integer(text, AUTOMATIC, INT32_MAX, &o->layers, err);
}

static bool parse_shares(const char *text, offload *o, sluice_error *err) {
    const char *rest = text;
    for (size_t gpu = 0; gpu < MAX_GPUS; gpu++) {
        char *end;
        o->shares[gpu] = read_real(rest, &end);
        if (end == rest || !(o->shares[gpu] >= 0 && o->shares[gpu] < 1e12) || (*end && !strchr(",/", *end)))
            break;
        o->total += o->shares[gpu];
        if (!*end)
            return true;
        rest = end + 1;
    }
    return FAIL(err, "expected shares for up to %d GPUs, such as 3,1, not '%.100s'", MAX_GPUS, text);
}

static bool parse_main_gpu(const char *text, offload *o, sluice_error *err) {
    int64_t gpu;
    if (!parse_integer(text, 0, MAX_GPUS - 1, &gpu, err))
        return false;
    if (o->total == 0)
        o->total = o->shares[gpu] = 1;
    return true;
}

static bool add_layer_rule(const assignment *a, tensor_role role, layer_choice layers, const char *device,
                           sluice_error *err) {
    placement_rule rule = {.role = role,
                           .layers = layers,
                           .device = device,
                           .origin = a->origin,
                           .source = RULE_FROM_LAYER_FLAGS};
    return rules_add(a->config, rule, err);
}

static bool add_offload_rules(const assignment *a, const offload *o, sluice_error *err) {
    if (!add_layer_rule(a, ROLE_LAYER, (layer_choice){0}, "cpu", err))
        return false;
    layer_choice layers = {.last = o->layers < ALL_LAYERS ? (int32_t)o->layers - 1 : 0};
    char device[16] = "gpu";
    if (o->layers > 1 && o->total == 0 && !add_layer_rule(a, ROLE_LAYER, layers, device, err))
        return false;
    double before = 0;
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        if (o->shares[gpu] == 0)
            continue;
        snprintf(device, sizeof device, "gpu%d", gpu);
        layers.part_begin = 100 * before / o->total;
        before += o->shares[gpu];
        layers.part_end = o->shares[gpu] < o->total ? MIN(100 * before / o->total, 100) : 0;
        if (o->layers > 1 && !add_layer_rule(a, ROLE_LAYER, layers, device, err))
            return false;
    }
    return add_layer_rule(a, ROLE_OUTPUT, (layer_choice){0}, o->layers ? device : "cpu", err);
}

/* The value of a flag, counting the one now being set. */
static const char *flag_value(const assignment *a, const char *name) {
    return a->setting == setting_named(name) ? a->value : sluice_config_get(a->config, name);
}

/* The three flags come in any order, so each makes the rules anew. */
bool set_offload(assignment *a, sluice_error *err) {
    const char *shares = flag_value(a, "tensor-split"), *main_gpu = flag_value(a, "main-gpu");
    offload o = {0};
    if (!parse_gpu_layers(flag_value(a, "n-gpu-layers"), &o, err) ||
        (shares && !parse_shares(shares, &o, err)) || (main_gpu && !parse_main_gpu(main_gpu, &o, err)))
        return false;
    rules_remove(a->config, RULE_FROM_LAYER_FLAGS);
    if (o.layers == AUTOMATIC && o.total > 0)
        o.layers = ALL_LAYERS;
    return o.layers == AUTOMATIC || add_offload_rules(a, &o, err);
}

bool set_tensor_overrides(assignment *a, sluice_error *err) {
    arena *memory = &a->config->memory;
    char *rest = arena_text(memory, a->value, strlen(a->value), err);
    if (!rest)
        return false;
    while (rest) {
        /* An item ends at the comma after its "=", which leaves commas in "{1,2}" alone. */
        char *regex = rest, *equals = strchr(rest, '=');
        if (!equals || equals == regex)
            return FAIL(err, "expected REGEX=DEVICE, such as exps=CPU, not '%.200s'", regex);
        *equals = '\0';
        rest = equals + 1;
        placement_rule rule = {.role = ROLE_PATTERN, .source = RULE_FROM_TENSOR_FLAGS};
        rule.device = trim(strsep(&rest, ","));
        rule.pattern = arena_printf(memory, err, "/%s/", trim(regex));
        rule.origin = arena_printf(memory, err, "%s %.200s", a->origin, regex);
        if (!rule.pattern || !rule.origin || !rules_add(a->config, rule, err))
            return false;
    }
    return true;
}

bool set_cpu_moe(assignment *a, sluice_error *err) {
    placement_rule rule = {
        .role = ROLE_EXPERTS, .device = "cpu", .origin = a->origin, .source = RULE_FROM_TENSOR_FLAGS};
    bool on;
    return parse_switch(a->value, &on, err) && (!on || rules_add(a->config, rule, err));
}

bool set_cpu_moe_layers(assignment *a, sluice_error *err) {
    int64_t layers;
    index_range *range = arena_alloc(&a->config->memory, 1, sizeof *range, err);
    if (!range || !parse_integer(a->value, 0, INT32_MAX, &layers, err))
        return false;
    range->last = (int32_t)layers - 1;
    placement_rule rule = {.role = ROLE_EXPERTS,
                           .layers.listed = {range, 1},
                           .device = "cpu",
                           .origin = a->origin,
                           .source = RULE_FROM_TENSOR_FLAGS};
    return !layers || rules_add(a->config, rule, err);
}
