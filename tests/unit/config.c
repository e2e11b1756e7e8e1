/* Settings reach their fields, and flags and INI files become rules that match the right tensors. */
#include "config/config.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LAYERS = 11 };

static sluice_config *config;
static sluice_error err;

static void set_up(void) {
    config = sluice_config_new(&err);
    cr_assert(config, "%s", err.message);
}

static void tear_down(void) {
    sluice_config_free(config);
}

TestSuite(config, .init = set_up, .fini = tear_down);

static void set(const char *name, const char *value) {
    cr_assert(sluice_config_set(config, name, value, &err), "%s", err.message);
}

static void read_ini(const char *text) {
    int fd = memfd_create("ini", 0);
    cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    cr_assert(sluice_config_read(config, path, &err), "%s", err.message);
    close(fd);
}

/* The last character of the device that the rules give a tensor, or a dot. */
static char place(const char *name, int layer, tensor_role role) {
    for (size_t i = config->rule_count; i--;)
        if (rule_matches(&config->rules[i], name, layer, LAYERS, role, &(bool){false}))
            return strchr(config->rules[i].device, '\0')[-1];
    return '.';
}

/* One character for each layer's tensor of this role ("u" for the CPU), then one for the output. */
static const char *placement(const char *suffix, tensor_role role) {
    static char map[LAYERS + 2];
    for (int layer = 0; layer < LAYERS; layer++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%d.%s.weight", layer, suffix);
        map[layer] = place(name, layer, role);
    }
    map[LAYERS] = place("output.weight", -1, ROLE_OUTPUT);
    return map;
}

/* Checks the rules, and that they are the same once written out and read back. */
static void expect_placement(const char *attention, const char *experts) {
    sluice_config *original = config;
    char *text = sluice_config_ini(config, &err);
    cr_assert(text);
    for (int pass = 0; pass < 2; pass++) {
        if (pass) {
            set_up();
            read_ini(text);
        }
        cr_expect_str_eq(placement("attn_q", ROLE_ATTENTION), attention);
        cr_expect_str_eq(placement("ffn_up_exps", ROLE_EXPERTS), experts);
    }
    tear_down();
    sluice_free(text);
    config = original;
}

Test(config, defaults) {
    cr_expect(!config->model && !config->devices && !config->isa && !config->rule_count);
    cr_expect(config->context == 0 && config->parallel == 1 && config->threads == 0);
    cr_expect(config->sampling.top_k == 40 && config->sampling.repeat_penalty == 1 &&
              config->sampling.seed == -1);
}

Test(config, values_reach_their_fields) {
    read_ini(
        "[model]\ncontext = 32k\nparallel = 3\nmlock = yes\ndevices = CPU, cuda0\n"
        "[device cpu]\nthreads = 6\nthreads_batch = 8\nisa = AVX2\n[plugins]\nload = /a.so\nload = /b.so\n");
    set("hf-repo", "owner/repo:Q8_0");
    set("mmap", "0");
    cr_expect(config->context == 32768 && config->parallel == 3 && config->mlock && config->no_mmap);
    cr_expect(config->threads == 6 && config->threads_batch == 8 && config->plugin_count == 2);
    cr_expect_str_eq(config->plugins[1], "/b.so");
    cr_expect_str_eq(config->devices, "cpu,cuda0");
    cr_expect_str_eq(config->isa, "avx2");
    cr_expect_str_eq(config->model, "hf:owner/repo:Q8_0");
    set("threads", "-1");
    cr_expect_eq(config->threads, 0);
}

Test(config, batch_size_caps_the_chunk) {
    cr_expect_eq(config_chunk(config, 4096), 4096);
    set("batch-size", "1024");
    cr_expect_eq(config_chunk(config, 4096), 1024);
    set("ubatch-size", "256");
    cr_expect_eq(config_chunk(config, 4096), 256);
}

Test(config, sizes) {
    const char *sizes[] = {"CUDA0=22G", "cuda0=22 GiB", "cuda0=22528M", "cuda0=22gb", "cuda0=22.0g"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        set("memory", "cuda0=auto");
        set("memory", sizes[i]);
        cr_expect_eq(config->device_settings[0].memory, 22 * GIB, "%s", sizes[i]);
    }
    cr_expect_eq(config->device_settings_count, 1);
    cr_expect_str_eq(config->device_settings[0].name, "cuda0");
}

Test(config, later_rules_override_earlier_ones) {
    read_ini("[model]\noutput = b\n[layers all]\ndevice = a\n[layers 1, 6-]\nexperts = b\n"
             "[tensors]\nc = blk.1?.ffn_*_exps.*, blk.2.attn*\nd = /^blk\\.[34]\\.attn/\n");
    expect_placement("aacddaaaaaab", "abaaaabbbbcb");
    cr_expect_eq(place("token_embd.weight", -1, ROLE_EMBEDDING), '.');
}

Test(config, single_experts) {
    read_ini("\n[layers 2]\nexperts 0-15, 40 = CUDA0\n");
    const placement_rule *rule = &config->rules[0];
    cr_expect(index_set_has(rule->experts, 15) && index_set_has(rule->experts, 40));
    cr_expect(!index_set_has(rule->experts, 16) && !rule->optional);
    cr_expect_str_eq(strchr(rule->origin, ':'), ":3");
}

Test(config, gpu_layers_count_from_the_output_backwards) {
    set("main-gpu", "1");
    expect_placement("111111111111", "111111111111");
    set("n-gpu-layers", "4");
    expect_placement("uuuuuuuu1111", "uuuuuuuu1111");
    set("n-gpu-layers", "1");
    expect_placement("uuuuuuuuuuu1", "uuuuuuuuuuu1");
    set("n-gpu-layers", "0");
    expect_placement("uuuuuuuuuuuu", "uuuuuuuuuuuu");
}

Test(config, only_rules_for_any_gpu_are_optional) {
    set("n-gpu-layers", "99");
    cr_assert_eq(config->rule_count, 3);
    for (size_t i = 0; i < config->rule_count; i++)
        cr_expect_eq(config->rules[i].optional, !strcmp(config->rules[i].device, "gpu"));
}

Test(config, tensor_split) {
    set("tensor-split", "2,0,1");
    expect_placement("000000002222", "000000002222");
    set("n-gpu-layers", "6");
    expect_placement("uuuuuu000022", "uuuuuu000022");
}

Test(config, the_first_override_wins_over_layers_and_the_file) {
    set("override-tensor", "blk\\.[01]\\..*exps=A,blk\\.\\d{1,1}\\.attn=B");
    set("n-cpu-moe", "4");
    set("main-gpu", "0");
    read_ini("[layers all]\ndevice = z\n");
    expect_placement("bbbbbbbbbb00", "aauu00000000");
    set("cpu-moe", "on");
    expect_placement("bbbbbbbbbb00", "aauuuuuuuuu0");
}
