/* probe-locale FILE.ini: in the user's locale, prints a half, and then the file as sluice writes it back. */
#include "sluice.h"

#include <locale.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2 || !setlocale(LC_NUMERIC, ""))
        return 2;
    sluice_error err;
    sluice_config *config = sluice_config_new(&err);
    char *text = config && sluice_config_read(config, argv[1], &err) ? sluice_config_ini(config, &err) : NULL;
    printf("%.1f\n%s", 0.5, text ? text : err.message);
    sluice_free(text);
    sluice_config_free(config);
    return 0;
}
