/* sluice synth: a GGUF file with a published model's shapes and random weights. */
#include "cli.h"
#include "sluice_internal.h"

#include <stdio.h>

static const sluice_option flags[] = {
    {.name = "type",
     .value = "TYPE",
     .help = "a mix such as Q4_K_M, or one format for all matrices; the preset's usual mix if absent"},
    {.name = "layers", .value = "N", .help = "how many layers to make; all if absent"},
    {.name = "seed", .value = "N", .help = "the seed of the weights", .initial = "1"},
    {.name = "headers-only", .help = "leave out the weights: a file for `sluice plan` that takes no space"},
    {.name = "list", .help = "print the presets"},
    {0}};

static int run(const cli_call *call, sluice_error *err) {
    if (cli_given(call, "list")) {
        for (size_t i = 0; sluice_synth_preset(i); i++)
            puts(sluice_synth_preset(i));
        return CLI_SUCCESS;
    }
    if (call->operand_count < 2) {
        cli_set_error(
            err, "an argument is missing; write `sluice synth PRESET OUT.gguf` (--list names the presets)");
        return CLI_USAGE;
    }
    int64_t layers = 0, seed = 0;
    if (!cli_integer(call, "layers", 1, INT32_MAX, &layers, err) ||
        !cli_integer(call, "seed", 0, INT64_MAX, &seed, err))
        return CLI_USAGE;
    sluice_synth_options options = {.type = cli_value(call, "type"),
                                    .layers = (int32_t)layers,
                                    .seed = (uint64_t)seed,
                                    .headers_only = cli_given(call, "headers-only")};
    return cli_status(sluice_synth(call->operands[0], call->operands[1], &options, err));
}

const cli_command synth_command = {.name = "synth",
                                   .summary =
                                       "Write a GGUF file with a published model's shapes and random weights",
                                   .operands = "PRESET OUT.gguf",
                                   .most_operands = 2,
                                   .flags = flags,
                                   .run = run};
