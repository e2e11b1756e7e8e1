/* sluice plan: where every tensor goes, the memory on each device and the predicted speed. */
#include "plan_ini.h"

#include <string.h>

enum { AS_TEXT, AS_JSON, AS_INI };

static const sluice_option flags[] = {
    {"output-format",
     {"-o"},
     "text|json|ini",
     .help = "a map to read, JSON, or a config to edit",
     .initial = "text"},
    {0},
};

/* Adds to the bytes of one of a layer's parts, each of which is a role on a device. */
static bool add_bytes(json_t *parts, const char *part, double bytes) {
    return !json_object_set_new(parts, part, json_real(cli_number(parts, part) + bytes));
}

/* "cpu > cuda0" for experts that a GPU streams and caches, and " + 16 on cuda1" for those pinned elsewhere.
 */
static void describe_place(const json_t *tensor, char *text, size_t size) {
    const char *mover = cli_text(tensor, "moves_to"), *name;
    size_t used =
        (size_t)snprintf(text, size, "%s%s%s", cli_text(tensor, "device"), *mover ? " > " : "", mover);
    json_t *experts;
    json_object_foreach(json_object_get(tensor, "pinned"), name, experts) {
        if (used < size)
            used +=
                (size_t)snprintf(text + used, size - used, " + %zu on %s", json_array_size(experts), name);
    }
}

/* An array with the parts of the tensors outside the layers, then those of each layer. */
static json_t *gather_parts(const json_t *tensors) {
    json_t *layers = json_array(), *tensor;
    size_t i;
    json_array_foreach(tensors, i, tensor) {
        size_t place = (size_t)(cli_number(tensor, "layer") + 1);
        bool ok = true;
        while (ok && json_array_size(layers) <= place)
            ok = !json_array_append_new(layers, json_object());
        char where[160], part[192];
        describe_place(tensor, where, sizeof where);
        snprintf(part, sizeof part, "%-15s %-28s", cli_text(tensor, "role"), where);
        if (!ok || !add_bytes(json_array_get(layers, place), part, cli_number(tensor, "bytes"))) {
            json_decref(layers);
            return NULL;
        }
    }
    return layers;
}

static bool have_same_parts(json_t *a, const json_t *b) {
    const char *part;
    json_t *bytes;
    json_object_foreach(a, part, bytes) {
        if (!json_object_get(b, part))
            return false;
    }
    return json_object_size(a) == json_object_size(b);
}

/* Prints the places from `first` up to `end` as one. */
static void print_run(const json_t *layers, size_t first, size_t end) {
    char label[48] = "";
    if (end - first > 1)
        snprintf(label, sizeof label, "%zu-%zu", first - 1, end - 2);
    else if (first)
        snprintf(label, sizeof label, "%zu", first - 1);
    const char *part;
    json_t *bytes;
    json_object_foreach(json_array_get(layers, first), part, bytes) {
        double total = 0;
        for (size_t place = first; place < end; place++)
            total += cli_number(json_array_get(layers, place), part);
        printf("%-9s %s %11s\n", label, part, cli_bytes(total).text);
        label[0] = '\0';
    }
}

static bool print_map(const json_t *tensors, sluice_error *err) {
    json_t *layers = gather_parts(tensors);
    if (!layers)
        return CLI_FAIL(err, "out of memory");
    printf("\n%-9s %-15s %-28s %11s\n", "Layers", "Part", "Device", "Weights");
    for (size_t first = 0, end = 1; first < json_array_size(layers); first = end++) {
        while (first && end < json_array_size(layers) &&
               have_same_parts(json_array_get(layers, first), json_array_get(layers, end)))
            end++;
        print_run(layers, first, end);
    }
    json_decref(layers);
    return true;
}

static void print_devices(const json_t *devices) {
    static const char *const keys[] = {"weights_bytes", "kv_bytes", "expert_cache_bytes", "scratch_bytes"};
    printf("\n%-20s %11s %11s %11s %11s %11s %11s\n", "Device", "Weights", "KV cache", "Expert room",
           "Scratch", "Total", "Budget");
    const json_t *device;
    size_t i;
    json_array_foreach(devices, i, device) {
        double total = 0;
        printf("%-7s %-12s", cli_text(device, "name"), cli_text(device, "variant"));
        for (size_t k = 0; k < sizeof keys / sizeof *keys; k++) {
            total += cli_number(device, keys[k]);
            printf(" %11s", cli_bytes(cli_number(device, keys[k])).text);
        }
        printf(" %11s %11s\n", cli_bytes(total).text, cli_bytes(cli_number(device, "budget_bytes")).text);
    }
}

static void print_device_notes(const json_t *devices) {
    const json_t *device;
    size_t i;
    json_array_foreach(devices, i, device) {
        const char *name = cli_text(device, "name");
        double slots = cli_number(device, "expert_slots"), experts = cli_number(device, "host_experts");
        if (slots > 0)
            printf("\n\"> %s\": it has room for %.0f of these %.0f experts (%.0f%%) at a time.\n", name,
                   slots, experts, 100 * slots / experts);
        if (json_is_true(json_object_get(device, "unified")))
            printf("\n%s shares the CPU's memory: both totals come out of the CPU's budget.\n", name);
        if (*cli_text(device, "left_out"))
            printf("\n%s is not used: %s.\n", name, cli_text(device, "left_out"));
    }
}

static void print_prediction(const json_t *predicted) {
    const json_t *prompt;
    size_t i;
    printf("\nPredicted, not measured: generation at %.1f t/s\n", cli_number(predicted, "decode_ts"));
    json_array_foreach(json_object_get(predicted, "prompts"), i, prompt) {
        printf("  a prompt of %5.0f tokens at %.1f t/s\n", cli_number(prompt, "tokens"),
               cli_number(prompt, "ts"));
    }
}

static void print_declined(const json_t *declined) {
    const json_t *op;
    size_t i;
    json_array_foreach(declined, i, op) {
        printf("%s  %s declines %s (%.0f in a pass): %s\n", i ? "" : "\nOps left to the CPU:\n",
               cli_text(op, "device"), cli_text(op, "op"), cli_number(op, "count"), cli_text(op, "reason"));
    }
}

static void print_summary(const json_t *plan, const char *margin) {
    const json_t *model = json_object_get(plan, "model");
    printf("%s%s %s: %.0f layers, %s parameters, %s\n", margin, cli_text(model, "architecture"),
           cli_text(model, "file_type"), cli_number(model, "layers"),
           cli_parameters(cli_number(model, "parameters")).text, cli_bytes(cli_number(model, "bytes")).text);
    printf("%scontext %.0f, parallel %.0f, chunk %.0f, threads %.0f\n", margin, cli_number(plan, "context"),
           cli_number(plan, "sequences"), cli_number(plan, "chunk"), cli_number(plan, "threads"));
}

static bool print_text(const json_t *plan, sluice_error *err) {
    puts(cli_text(json_object_get(plan, "model"), "path"));
    print_summary(plan, "");
    if (!print_map(json_object_get(plan, "tensors"), err))
        return false;
    print_devices(json_object_get(plan, "devices"));
    print_device_notes(json_object_get(plan, "devices"));
    print_declined(json_object_get(plan, "declined"));
    print_prediction(json_object_get(plan, "predicted"));
    return true;
}

/* `plan` is NULL if there is no model. */
static bool print_ini(const json_t *plan, const sluice_config *config, sluice_error *err) {
    char *text = sluice_config_ini(config, err);
    if (!text)
        return false;
    if (plan)
        print_summary(plan, "; ");
    if (sluice_config_get(config, "api-key")) {
        puts("; The API key is not written. Pass --api-key again, or add api_key under [server].");
        cli_log("warning: the API key is not written to the file; pass --api-key to `sluice serve` again");
    }
    printf("; Use this file with --config. What it leaves out is chosen for the machine.\n\n");
    if (plan)
        plan_print_choices(plan);
    fputs(text, stdout);
    sluice_free(text);
    return true;
}

static int run(const cli_call *call, sluice_error *err) {
    int format = cli_choice(call, "output-format", err);
    if (format < 0)
        return CLI_USAGE;
    if (format == AS_INI && !sluice_config_get(call->config, "model"))
        return cli_status(print_ini(NULL, call->config, err));
    sluice_model *model = sluice_model_open(call->config, err);
    json_t *plan = model ? cli_parse_report(sluice_plan_report(model, call->config, err), err) : NULL;
    bool ok = plan;
    if (ok && format == AS_TEXT)
        ok = print_text(plan, err);
    else if (ok)
        ok = format == AS_JSON ? cli_print_json(plan, err) : print_ini(plan, call->config, err);
    json_decref(plan);
    sluice_model_close(model);
    return cli_status(ok);
}

const cli_command plan_command = {
    .name = "plan",
    .summary = "Show where every tensor goes, the memory needed and the predicted speed",
    .flags = flags,
    .purposes = CLI_ENGINE_PURPOSES | SLUICE_FOR_CHAT | SLUICE_FOR_SAMPLING | SLUICE_FOR_SERVER,
    .run = run,
};
