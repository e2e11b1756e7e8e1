/* Flags of llama.cpp's that people bring and sluice lacks, each with what to do instead. */
#include "cli.h"

#include <string.h>

typedef struct {
    const char *flags; /* with spaces between them; a final * stands for any ending */
    const char *advice;
} lacking;

static const lacking table[] = {
    {"-fit --fit --fit-* -fitt -fitc",
     "the model is always fitted; leave it out, or set a limit with --memory DEVICE=SIZE"},
    {"-sm --split-mode", "GPUs share a model by layers and experts; leave it out, or use -ts or -mg"},
    {"-nkvo --no-kv-offload", "the KV cache lies with its layer's attention; --kv q8_0 halves it"},
    {"-nopo --no-op-offload", "--host-experts cpu keeps experts in RAM from being streamed"},
    {"-fmoe -rtr -nr --repack --no-repack", "kernels are fused and read the file's own layout; leave it out"},
    {"-ngld --gpu-layers-draft --n-gpu-layers-draft --spec-draft-ngl",
     "the draft model is placed like any other; leave it out, or name its devices with -devd"},
    {"--spec-draft-n-min --spec-draft-p-min --draft-min --draft-p-min --spec-ngram-* --spec-default",
     "drafts are on by default, and as long as is measured to pay; leave it out"},
    {"--list-devices", "run `sluice devices`"},
    {"-C -Cr --cpu-mask* --cpu-range* --cpu-strict* --prio* --poll*", "leave it out, or use taskset or nice"},
    {"--cache-prompt --cache-reuse --swa-full -ctxcp --ctx-checkpoints -sps --slot-* --slots --no-slots",
     "prefixes are always reused, and kept on disk; leave it out"},
    {"-cram --cache-ram", "use --state-memory SIZE"},
    {"--context-shift --keep", "a full context is never shifted; leave it out, or raise -c"},
    {"--rope-* --yarn-* --override-kv", "the model file's own values always hold; leave it out"},
    {"--chat-template", "leave it out for the model's own template, or use --chat-template-file"},
    {"--no-jinja", "templates are always Jinja; leave it out"},
    {"-e --escape", "a backslash is never an escape; let the shell do it, as in -p $'a\\nb'"},
    {"--reasoning-format", "the server always sets reasoning apart from the answer; leave it out"},
    {"-rea --reasoning --reasoning-budget", "use --chat-template-kwargs '{\"enable_thinking\": false}'"},
    {"--grammar* -j -jf --json-schema* -l --logit-bias --ignore-eos -r --reverse-prompt",
     "send it as a field of a request to `sluice serve`"},
    {"--samplers --dry-* --xtc-* --mirostat* --typical* --top-n* --dynatemp-*",
     "the samplers are the penalties, top-k, top-p, min-p and temperature; leave it out"},
    {"-cnv --conversation -i --interactive* -co --color",
     "`sluice run` chats when it has no prompt; leave it out"},
    {"-hff --hf-file", "name the file as in -hf OWNER/REPO:FILE"},
    {"-hft --hf-token", "set HF_TOKEN"},
    {"--offline", "a cached model starts with no request; HF_HUB_OFFLINE=1 forbids all"},
    {"--api-key-file", "write api_key under [server] in a private file, and give that to --config"},
    {"--models-*", "a server has one model; name it with -m"},
    {"-to --timeout --threads-http -dt --defrag-thold", "there is nothing of the kind to set; leave it out"},
    {"--ssl-*", "there is no TLS; put a proxy in front"},
    {"--log-* -lv --verbosity", "logs go to standard error, and -v adds more; leave it out"},
    {"--lora*", "there are no adapters; merge it into the model first"},
    {"-mm --mmproj* --no-mmproj* --embeddings --rerank* --pooling",
     "there are no images, embeddings or ranks; leave it out"},
};

static bool is_listed(const char *flag, const char *list) {
    while (*list) {
        size_t length = strcspn(list, " "), stem = strcspn(list, " *");
        if (!strncmp(list, flag, stem) && (stem < length || !flag[stem]))
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

const char *cli_llama_advice(const char *flag) {
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (is_listed(flag, table[i].flags))
            return table[i].advice;
    return NULL;
}
