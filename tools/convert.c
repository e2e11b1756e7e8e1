/* sluice convert: Hugging Face safetensors to a GGUF file. */
#include "cli.h"
#include "sluice_internal.h"

static const sluice_option flags[] = {{.name = "type",
                                       .value = "TYPE",
                                       .help = "F32, F16, BF16, Q8_0, Q4_0, Q4_K_M or MXFP4_MOE",
                                       .initial = "Q8_0"},
                                      {0}};

static int run(const cli_call *call, sluice_error *err) {
    int32_t threads = cli_setting_number(call->config, "threads");
    return cli_status(
        sluice_convert(call->operands[0], call->operands[1], cli_value(call, "type"), threads, err));
}

const cli_command convert_command = {.name = "convert",
                                     .summary =
                                         "Turn a Hugging Face folder or hf:OWNER/REPO into a GGUF file",
                                     .operands = "SOURCE OUT.gguf",
                                     .least_operands = 2,
                                     .most_operands = 2,
                                     .flags = flags,
                                     .purposes = SLUICE_FOR_THREADS,
                                     .run = run};
