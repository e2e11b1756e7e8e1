/* How each family of models writes a call. */
#include "text/reply/form.h"

static const argument_tags xml = {"<function=",   ">",           "<parameter=", ">", "",
                                  "</parameter>", "</function>", "\n"};
static const argument_tags glm = {"", "", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>", "", ""};

const call_syntax call_syntaxes[] = {
    [SYNTAX_HERMES] = {.open = "<tool_call>", .close = "</tool_call>", .arguments_key = "arguments"},
    [SYNTAX_XML] = {.open = "<tool_call>", .close = "</tool_call>", .tags = &xml},
    [SYNTAX_GLM] = {.open = "<tool_call>", .close = "</tool_call>", .tags = &glm},
    [SYNTAX_HARMONY] = {0},
    [SYNTAX_LLAMA] = {.arguments_key = "parameters"},
    [SYNTAX_GRANITE] = {.open = "<|tool_call|>", .arguments_key = "arguments"}};

const char *const harmony_spellings[] = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>",
                                         "<|end|>"};
