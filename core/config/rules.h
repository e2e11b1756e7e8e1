/* Placement rules: which tensors must go to which device. */
#ifndef SLUICE_CONFIG_RULES_H
#define SLUICE_CONFIG_RULES_H

#include "base/arena.h"

typedef enum {
    ROLE_ATTENTION,
    ROLE_FFN, /* a dense feed-forward block, or the norm and router before experts */
    ROLE_EXPERTS,
    ROLE_SHARED_EXPERTS,
    ROLE_EMBEDDING,
    ROLE_OUTPUT,
    /* Only rules have these two. */
    ROLE_LAYER,  /* all tensors of a layer */
    ROLE_PATTERN /* tensors chosen by name */
} tensor_role;

typedef struct {
    int32_t first, last;
} index_range;

typedef struct {
    const index_range *ranges;
    size_t count; /* 0: every index */
} index_set;

typedef struct {
    index_set listed;
    int32_t last;                /* if not 0, only this many layers at the model's end */
    double part_begin, part_end; /* if part_end is not 0, only those between these percentages of the way */
} layer_choice;

/* Who made a rule. The list of rules is sorted by this. */
typedef enum { RULE_FROM_FILE, RULE_FROM_LAYER_FLAGS, RULE_FROM_TENSOR_FLAGS } rule_source;

typedef struct {
    tensor_role role;
    layer_choice layers;
    index_set experts;   /* single experts of the matching tensors, for ROLE_EXPERTS */
    const char *pattern; /* for ROLE_PATTERN: a glob, or a regular expression between slashes */
    void *regex;         /* the latter, compiled */
    const char *device;  /* in lower case; "gpu" is any GPU and "gpuN" the Nth */
    bool optional;       /* true for those two: no error if there is no GPU or nothing matches */
    const char *origin;  /* "FILE:LINE" or the flag, to start an error with */
    rule_source source;
} placement_rule;

/* `layer` is -1 for a tensor outside the layers. Single experts are left to the caller. */
bool rule_matches(const placement_rule *rule, const char *tensor_name, int layer, int layer_count,
                  tensor_role role, bool *lacked_memory);
bool index_set_has(index_set set, int32_t index);
/* As the INI file spells it: "attention", "shared_experts". */
const char *role_name(tensor_role role);

#endif
