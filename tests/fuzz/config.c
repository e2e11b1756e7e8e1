/* An INI file, read as settings and as a machine, and then lines of "NAME VALUE" as flags. Settings that are
 * written out must read back, and be written the same again. */
#include "config/config.h"
#include "device/machine_file.h"
#include "support.h"

static void set_flags(sluice_config *config, slice lines) {
    char *text = strndup(lines.data, lines.size), *rest = text;
    REQUIRE(text);
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, " ");
        if (value)
            sluice_config_set(config, name, value, &last_error);
    }
    free(text);
}

static void apply_rules(const sluice_config *config) {
    for (size_t i = 0; i < config->rule_count; i++) {
        rule_matches(&config->rules[i], "blk.41.ffn_down_exps.weight", 41, 48, ROLE_EXPERTS, &(bool){0});
        rule_matches(&config->rules[i], "output.weight", -1, 48, ROLE_OUTPUT, &(bool){0});
        index_set_has(config->rules[i].experts, 7);
    }
}

static void check_round_trip(const char *text) {
    write_file("written.ini", (slice){text, strlen(text)}, 0);
    sluice_config *config = sluice_config_new(&last_error);
    REQUIRE(config && sluice_config_read(config, "written.ini", &last_error));
    char *again = sluice_config_ini(config, &last_error);
    REQUIRE(again);
    error_set(&last_error, "\n%.450s\nbecame\n%.450s", text, again);
    REQUIRE(!strcmp(text, again));
    sluice_free(again);
    sluice_config_free(config);
}

void fuzz(slice input) {
    write_file("given.ini", take_part(&input), 0);
    described_machine machine;
    if (machine_file_read("given.ini", &machine, &last_error))
        REQUIRE(machine_file_device(&machine, "cpu"));
    sluice_config *config = sluice_config_new(&last_error);
    REQUIRE(config);
    if (sluice_config_read(config, "given.ini", &last_error)) {
        set_flags(config, input);
        apply_rules(config);
        char *text = sluice_config_ini(config, &last_error);
        if (text)
            check_round_trip(text);
        sluice_free(text);
    }
    sluice_config_free(config);
}
