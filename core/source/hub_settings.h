/* The environment variables of Hugging Face's clients, with the older names that those still read. */
#ifndef SLUICE_SOURCE_HUB_SETTINGS_H
#define SLUICE_SOURCE_HUB_SETTINGS_H

#include "base/arena.h"

/* The folder of the repositories. */
const char *hub_cache_folder(arena *a, sluice_error *err);
/* With no slash at its end. */
const char *hub_endpoint(arena *a, sluice_error *err);
/* Leaves *token as it is if there is none to send. */
bool hub_token(arena *a, const char **token, sluice_error *err);
long hub_stall_seconds(void);
/* The name of the variable that forbids requests, or NULL. */
const char *hub_offline_setting(void);
bool hub_avoids_links(void);

#endif
