/* Making a configuration's placement rules, from flags and from the INI file. */
#ifndef SLUICE_CONFIG_RULE_LIST_H
#define SLUICE_CONFIG_RULE_LIST_H

#include "config/options.h"

/* Adds `rule` where its source belongs. Copies the device's name and the pattern. */
bool rules_add(sluice_config *config, placement_rule rule, sluice_error *err);
void rules_remove(sluice_config *config, rule_source source);

/* Reads "0-15, 40", where "6-" has no end. */
bool index_set_parse(arena *memory, const char *text, index_set *set, sluice_error *err);
/* Reads what follows "layers" in a section's name. */
bool layer_choice_parse(arena *memory, const char *text, layer_choice *choice, sluice_error *err);

/* The options that make rules. */
setter set_global_device, set_offload, set_tensor_overrides, set_cpu_moe, set_cpu_moe_layers;

#endif
