/* The option table: one row for each setting, shared by the flags, the INI file and --help. */
#include "config/rule_list.h"
#include "config/words.h"

#include <string.h>

#define FIELD(member) .field = offsetof(sluice_config, member)
#define RANGE(low, high) .least = (low), .most = (high)
#define FLAGS(...) \
    { __VA_ARGS__ }
#define NO_FLAGS \
    { NULL }
/* A switch of llama.cpp's that asks for what we do anyway. */
#define ALWAYS(name, flags, help, purpose)                                                       \
    {                                                                                            \
        {name, flags, NULL, help, NULL, NULL, purpose}, set_choice, .choices = {"on"},           \
                                                                    .refusal = "it is always on" \
    }

/* Each row: name, other flags, value, help, default, INI section, purpose; then how the value is stored. */
/* clang-format off */
static const setting table[] = {
    {{"path", FLAGS("-m", "--model"), "MODEL", "a GGUF file, a Hugging Face folder or hf:OWNER/REPO[:QUANT]",
      NULL, "model", SLUICE_FOR_MODEL}, set_path, FIELD(model)},
    {{"hf-repo", FLAGS("-hf", "-hfr"), "REPO", "the same as -m hf:REPO",
      NULL, NULL, SLUICE_FOR_MODEL}, .set = set_repository},

    {{"threads", FLAGS("-t"), "N", "threads; auto is one for each physical performance core",
      "auto", "device cpu", SLUICE_FOR_THREADS}, set_count, FIELD(threads), RANGE(0, 1024)},
    {{"threads-batch", FLAGS("-tb"), "N", "threads for prompts; auto is the same as threads",
      "auto", "device cpu", SLUICE_FOR_DEVICES}, set_count, FIELD(threads_batch), RANGE(0, 1024)},
    {{"isa", NO_FLAGS, "NAME", "the CPU's instruction set, from those that `sluice devices` lists",
      "auto", "device cpu", SLUICE_FOR_DEVICES}, set_names, FIELD(isa)},
    {{"kernels", NO_FLAGS, "[DEVICE=]NAME", "a device's kernels, from those that `sluice devices` lists",
      "auto", DEVICE_SECTION, SLUICE_FOR_DEVICES}, .set = set_kernels},
    {{"devices", FLAGS("-dev", "--device"), "A,B", "use only these devices",
      "auto", "model", SLUICE_FOR_DEVICES}, set_names, FIELD(devices)},
    {{"load", FLAGS("--plugin"), "FILE", "load one more backend; may be repeated",
      NULL, "plugins", SLUICE_FOR_DEVICES}, .set = set_plugin},

    {{"machine", NO_FLAGS, "FILE", "plan for the machine that this file describes, not for the real one",
      NULL, "model", SLUICE_FOR_ENGINE}, set_path, FIELD(machine)},
    {{"context", FLAGS("-c", "--ctx-size"), "N", "tokens in the KV cache; auto is the model's own, or what fits",
      "auto", "model", SLUICE_FOR_ENGINE}, set_count, FIELD(context), RANGE(0, 1 << 24)},
    {{"parallel", FLAGS("-np"), "N", "sequences that run at once; auto is 1, or 5 in a server",
      "auto", "model", SLUICE_FOR_ENGINE}, set_count, FIELD(parallel), RANGE(1, 1024)},
    {{"chunk", FLAGS("-ub", "--ubatch-size"), "N", "tokens in one pass over the weights",
      "auto", "prefill", SLUICE_FOR_ENGINE}, set_count, FIELD(chunk), RANGE(0, 1 << 24)},
    {{"batch-size", FLAGS("-b"), "N", "an upper limit on chunk",
      "auto", "prefill", SLUICE_FOR_ENGINE}, set_count, FIELD(chunk_limit), RANGE(0, 1 << 24)},
    {{"kv", NO_FLAGS, "TYPE", "the KV cache's type: f16, or q8_0 at about half the size",
      "f16", "model", SLUICE_FOR_ENGINE}, set_cache_types, FIELD(key_format)},
    {{"cache-type-k", FLAGS("-ctk"), "TYPE", "the same for the keys alone",
      NULL, "model", SLUICE_FOR_ENGINE}, set_cache_type, FIELD(key_format)},
    {{"cache-type-v", FLAGS("-ctv"), "TYPE", "the same for the values alone",
      NULL, "model", SLUICE_FOR_ENGINE}, set_cache_type, FIELD(value_format)},
    {{"mlock", NO_FLAGS, NULL, "keep the weights from being paged out",
      NULL, "model", SLUICE_FOR_ENGINE}, set_switch, FIELD(mlock)},
    {{"no-mmap", NO_FLAGS, NULL, "read all weights at the start",
      NULL, "model", SLUICE_FOR_ENGINE}, set_switch, FIELD(no_mmap)},
    {{"mmap", FLAGS("-mmp"), "[on|off]", "the opposite of no-mmap",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_opposite},
    {{"memory", NO_FLAGS, "[DEVICE=]SIZE", "all the memory that we may take on a device",
      "auto", DEVICE_SECTION, SLUICE_FOR_ENGINE}, .set = set_memory},
    {{"expert-cache", NO_FLAGS, "[DEVICE=]SIZE", "a GPU's cache of experts: auto, off or a size",
      "auto", DEVICE_SECTION, SLUICE_FOR_ENGINE}, .set = set_expert_cache},
    {{"weights", NO_FLAGS, "[DEVICE=]HOW", "on a GPU with unified memory: auto, copy or mapped",
      "auto", DEVICE_SECTION, SLUICE_FOR_ENGINE}, set_weights, .choices = {"auto", "mapped", "copy"}},
    {{"host-experts", NO_FLAGS, "HOW", "experts held in RAM, in a prompt: auto, cpu, stream, or a share to stream, as 25%",
      "auto", "prefill", SLUICE_FOR_ENGINE}, set_host_experts, FIELD(streamed_share), .choices = {"auto", "cpu", "stream"}},
    {{"output", NO_FLAGS, "DEVICE", "the device for the output layer",
      NULL, "model", SLUICE_FOR_ENGINE}, set_global_device, .makes_rules = true},
    {{"embedding", NO_FLAGS, "DEVICE", "the device for the token embedding",
      NULL, "model", SLUICE_FOR_ENGINE}, set_global_device, .makes_rules = true},
    {{"n-gpu-layers", FLAGS("-ngl", "--gpu-layers"), "N", "layers on a GPU, if there is one: a number, all or auto",
      "auto", NULL, SLUICE_FOR_ENGINE}, .set = set_offload},
    {{"tensor-split", FLAGS("-ts"), "A,B", "each GPU's share of those layers",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_offload},
    {{"main-gpu", FLAGS("-mg"), "N", "the one GPU for those layers, unless they are split",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_offload},
    {{"override-tensor", FLAGS("-ot"), "REGEX=DEVICE,...", "place tensors by name; the first match wins",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_tensor_overrides},
    {{"cpu-moe", FLAGS("-cmoe"), NULL, "keep all experts on the CPU",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_cpu_moe},
    {{"n-cpu-moe", FLAGS("-ncmoe"), "N", "keep the experts of the first N layers on the CPU",
      NULL, NULL, SLUICE_FOR_ENGINE}, .set = set_cpu_moe_layers},
    {{"flash-attn", FLAGS("-fa"), "[on|auto]", "flash attention, which is always on",
      NULL, NULL, SLUICE_FOR_ENGINE}, set_choice, .choices = {"on", "auto"},
     .refusal = "attention is always flash attention"},
    ALWAYS("cont-batching", FLAGS("-cb"), "sequences always run together", SLUICE_FOR_ENGINE),
    ALWAYS("kv-unified", FLAGS("-kvu"), "sequences always share one KV cache", SLUICE_FOR_ENGINE),
    ALWAYS("no-context-shift", NO_FLAGS, "a full context is never shifted", SLUICE_FOR_ENGINE),
    {{"numa", NO_FLAGS, "[HOW]", "not supported yet",
      NULL, NULL, SLUICE_FOR_ENGINE}, refuse, .refusal = "there is no NUMA placement yet; numactl can bind sluice"},

    {{"chat-template-file", NO_FLAGS, "FILE", "a Jinja template to use in place of the model's",
      NULL, "chat", SLUICE_FOR_CHAT}, set_path, FIELD(chat_template_file)},
    {{"chat-template-kwargs", NO_FLAGS, "JSON", "template variables, such as {\"enable_thinking\": false}",
      NULL, "chat", SLUICE_FOR_CHAT}, set_json, FIELD(chat_template_kwargs)},
    ALWAYS("jinja", NO_FLAGS, "templates are always Jinja", SLUICE_FOR_CHAT),

    {{"predict", FLAGS("-n", "--n-predict"), "N", "the most tokens in a reply; -1 is no limit",
      "-1", "sampling", SLUICE_FOR_SAMPLING}, set_integer, RANGE(-2, INT32_MAX)},
    {{"temp", FLAGS("--temperature"), "X", "temperature; 0 always takes the likeliest token",
      "0.8", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.temperature), RANGE(-1, 1000)},
    {{"top-k", NO_FLAGS, "N", "keep the N likeliest tokens; 0 is off",
      "40", "sampling", SLUICE_FOR_SAMPLING}, set_integer, FIELD(sampling.top_k), RANGE(-1, INT32_MAX)},
    {{"top-p", NO_FLAGS, "X", "keep the likeliest tokens that add up to X; 1 is off",
      "0.95", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.top_p), RANGE(0, 1)},
    {{"min-p", NO_FLAGS, "X", "keep tokens at least X times as likely as the first; 0 is off",
      "0.05", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.min_p), RANGE(0, 1)},
    {{"repeat-penalty", NO_FLAGS, "X", "scale down the logits of recent tokens by X; 1 is off",
      "1", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.repeat_penalty), RANGE(0.001, 1000)},
    {{"presence-penalty", NO_FLAGS, "X", "take X from the logits of recent tokens",
      "0", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.presence_penalty), RANGE(-1000, 1000)},
    {{"frequency-penalty", NO_FLAGS, "X", "take X from them for each time that they occur",
      "0", "sampling", SLUICE_FOR_SAMPLING}, set_real, FIELD(sampling.frequency_penalty), RANGE(-1000, 1000)},
    {{"repeat-last-n", NO_FLAGS, "N", "how many tokens count as recent; -1 is all",
      "64", "sampling", SLUICE_FOR_SAMPLING}, set_integer, FIELD(sampling.repeat_last_n), RANGE(-1, INT32_MAX)},
    {{"seed", FLAGS("-s"), "N", "the seed for sampling; -1 is a random one",
      "-1", "sampling", SLUICE_FOR_SAMPLING}, set_seed, FIELD(sampling.seed)},

    {{"spec-type", NO_FLAGS, "A,B", "what drafts tokens: none, ngram-simple (the context), draft-simple (-md), or auto for both",
      "auto", "speculation", SLUICE_FOR_SAMPLING}, set_draft_kinds, FIELD(draft_kinds)},
    {{"spec-draft-n-max", FLAGS("--draft-max", "--draft"), "N", "an upper limit on a draft's tokens",
      "15", "speculation", SLUICE_FOR_SAMPLING}, set_integer, FIELD(most_drafted), RANGE(0, 1024)},
    {{"model-draft", FLAGS("-md", "--spec-draft-model"), "MODEL", "a small model with the same vocabulary, to draft tokens",
      NULL, "speculation", SLUICE_FOR_SAMPLING}, set_path, FIELD(draft_model)},
    {{"device-draft", FLAGS("-devd", "--spec-draft-device"), "A,B", "use only these devices for it",
      "auto", "speculation", SLUICE_FOR_SAMPLING}, set_names, FIELD(draft_devices)},

    {{"host", NO_FLAGS, "ADDRESS", "the address for a server to listen on",
      "127.0.0.1", "server", SLUICE_FOR_SERVER}, .set = set_text},
    {{"port", NO_FLAGS, "N", "its port",
      "8080", "server", SLUICE_FOR_SERVER}, set_integer, RANGE(0, 65535)},
    {{"api-key", NO_FLAGS, "KEY", "the key that its clients must send, or several with commas",
      NULL, "server", SLUICE_FOR_SERVER}, .set = set_text},
    {{"no-api-key", NO_FLAGS, NULL, "let it listen beyond loopback without a key",
      NULL, "server", SLUICE_FOR_SERVER}, .set = set_switch},
    {{"allowed-hosts", NO_FLAGS, "A,B", "more names by which its clients may reach it; * is any",
      NULL, "server", SLUICE_FOR_SERVER}, .set = set_text},
    {{"allowed-origins", NO_FLAGS, "A,B", "web sites whose pages may call it, such as https://example.org; * is any",
      NULL, "server", SLUICE_FOR_SERVER}, .set = set_text},
    {{"alias", FLAGS("-a"), "NAME", "the model's name for its clients",
      NULL, "server", SLUICE_FOR_SERVER}, .set = set_text},
    {{"state-memory", NO_FLAGS, "SIZE", "host memory for conversations and checkpoints outside the KV cache",
      "auto", "server", SLUICE_FOR_SERVER}, set_size, FIELD(state_memory)},
    {{"store-size", NO_FLAGS, "SIZE", "disk space for conversations, which then outlast a restart",
      "auto", "server", SLUICE_FOR_SERVER}, set_size, FIELD(store_size)},
    {{"no-store", NO_FLAGS, NULL, "keep no conversations on disk",
      NULL, "server", SLUICE_FOR_SERVER}, set_switch, FIELD(no_store)},
};
/* clang-format on */

const setting *setting_at(size_t index) {
    return index < COUNT_OF(table) ? &table[index] : NULL;
}

const sluice_option *sluice_option_at(size_t index) {
    return index < COUNT_OF(table) ? &table[index].option : NULL;
}

static bool has_long_name(const sluice_option *option, const char *name) {
    for (const char *const *alias = option->aliases; *alias; alias++)
        if ((*alias)[1] == '-' && same_name(*alias + 2, name))
            return true;
    return same_name(option->name, name);
}

bool sluice_option_has_flag(const sluice_option *option, const char *flag) {
    for (const char *const *alias = option->aliases; *alias; alias++)
        if (!strcmp(*alias, flag))
            return true;
    return !strncmp(flag, "--", 2) && has_long_name(option, flag + 2);
}

const setting *setting_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(table); i++)
        if (has_long_name(&table[i].option, name))
            return &table[i];
    return NULL;
}

const char *setting_nearest(const char *typed, const char *section) {
    const char *best = NULL;
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const sluice_option *option = &table[i].option;
        if (!section || (option->section && !strcmp(option->section, section)))
            best = sluice_nearer_name(typed, best, option->name);
    }
    return best;
}
