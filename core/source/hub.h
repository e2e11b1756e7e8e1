/* Models from a Hugging Face hub, kept in the cache that its own clients use. */
#ifndef SLUICE_SOURCE_HUB_H
#define SLUICE_SOURCE_HUB_H

#include "source/hub_files.h"

/* Returns the folder that holds the chosen files of OWNER/REPO, whole. The network is used only if the cache
 * does not have them. */
const char *hub_fetch(arena *a, const char *repository, const hub_wish *wish, hub_choice *choice,
                      sluice_error *err);

#endif
