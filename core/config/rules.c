/* The list of placement rules, and what each rule matches. */
#include "config/rule_list.h"
#include "config/words.h"

#include <fnmatch.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MAX_RULES = 10000 };

const char *role_name(tensor_role role) {
    static const char *const names[] = {"attention", "ffn",    "experts", "shared_experts",
                                        "embedding", "output", "device",  "pattern"};
    return names[role];
}

bool index_set_has(index_set set, int32_t index) {
    for (size_t i = 0; i < set.count; i++)
        if (set.ranges[i].first <= index && index <= set.ranges[i].last)
            return true;
    return !set.count;
}

static bool layer_is_chosen(const layer_choice *choice, int layer, int layer_count) {
    int first = choice->last ? MAX(layer_count - choice->last, 0) : 0;
    if (layer < first || !index_set_has(choice->listed, layer))
        return false;
    /* The output counts as one more layer, as it does in llama.cpp's --tensor-split. */
    double percent = 100.0 * (layer - first) / (layer_count + 1 - first);
    return choice->part_end == 0 || (choice->part_begin <= percent && percent < choice->part_end);
}

static bool name_matches(const placement_rule *rule, const char *name, bool *lacked_memory) {
    if (!rule->regex)
        return !fnmatch(rule->pattern, name, FNM_CASEFOLD);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int code = match ? pcre2_match(rule->regex, (PCRE2_SPTR)name, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL)
                     : PCRE2_ERROR_NOMEMORY;
    pcre2_match_data_free(match);
    *lacked_memory |= code == PCRE2_ERROR_NOMEMORY;
    return code >= 0;
}

bool rule_matches(const placement_rule *rule, const char *tensor_name, int layer, int layer_count,
                  tensor_role role, bool *lacked_memory) {
    if (rule->role == ROLE_PATTERN)
        return name_matches(rule, tensor_name, lacked_memory);
    if (rule->role == ROLE_EMBEDDING || rule->role == ROLE_OUTPUT)
        return rule->role == role;
    return (rule->role == ROLE_LAYER || rule->role == role) &&
           layer_is_chosen(&rule->layers, layer, layer_count);
}

static bool keep_pattern(arena *memory, placement_rule *rule, sluice_error *err) {
    size_t length = strlen(rule->pattern);
    rule->pattern = arena_text(memory, rule->pattern, length, err);
    if (!rule->pattern || rule->pattern[0] != '/')
        return rule->pattern;
    if (length < 3 || rule->pattern[length - 1] != '/')
        return FAIL(err, "'%.200s' needs a regular expression between two slashes", rule->pattern);
    int code;
    PCRE2_SIZE offset;
    rule->regex = pcre2_compile((PCRE2_SPTR)rule->pattern + 1, length - 2, 0, &code, &offset, NULL);
    if (rule->regex)
        return true;
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return FAIL_MEMORY(err);
    PCRE2_UCHAR cause[200];
    pcre2_get_error_message(code, cause, sizeof cause);
    return FAIL(err, "%.200s is not a regular expression: %s", rule->pattern, (const char *)cause);
}

bool rules_add(sluice_config *config, placement_rule rule, sluice_error *err) {
    size_t count = config->rule_count;
    if (count == MAX_RULES)
        return FAIL(err, "there are more than %d placement rules; use ranges or globs", MAX_RULES);
    placement_rule *rules = array_with_room(&config->memory, config->rules, count, sizeof rule, err);
    rule.device = rules ? device_name(&config->memory, rule.device, err) : NULL;
    if (!rule.device || (rule.pattern && !keep_pattern(&config->memory, &rule, err)))
        return false;
    rule.optional = !strncmp(rule.device, "gpu", 3) && !rule.device[3 + strspn(rule.device + 3, DIGITS)];

    /* Among llama.cpp's tensor overrides the first match wins, so each goes before those already given. */
    rule_source passed = MIN(rule.source + 1, RULE_FROM_TENSOR_FLAGS);
    size_t place = count;
    for (; place && rules[place - 1].source >= passed; place--)
        rules[place] = rules[place - 1];
    rules[place] = rule;
    config->rules = rules;
    config->rule_count++;
    return true;
}

void rules_remove(sluice_config *config, rule_source source) {
    size_t kept = 0;
    for (size_t i = 0; i < config->rule_count; i++) {
        if (config->rules[i].source == source)
            pcre2_code_free(config->rules[i].regex);
        else
            config->rules[kept++] = config->rules[i];
    }
    config->rule_count = kept;
}
