/* Talking to a Hugging Face hub about one repository. */
#ifndef SLUICE_SOURCE_HUB_CLIENT_H
#define SLUICE_SOURCE_HUB_CLIENT_H

#include "source/download.h"
#include "source/hub_files.h"

#include <jansson.h>

#define HUB_GET_ACCESS "accept its terms on its page, and set HF_TOKEN to a token that may read it"

typedef struct {
    arena *memory;
    const char *repository, *endpoint;
    bool has_token;
    downloader *http;
} hub_client;

/* Close the client on failure too. */
bool hub_client_open(hub_client *client, arena *a, const char *repository, sluice_error *err);
void hub_client_close(hub_client *client);

/* The commit that the main branch is at. */
const char *hub_client_commit(hub_client *client, sluice_error *err);
/* The entries of every page of a commit's tree, as the hub gives them. */
json_t *hub_client_tree(hub_client *client, const char *commit, sluice_error *err);
/* Fills in the order's address and carries it out. */
bool hub_client_download(hub_client *client, const char *commit, const char *path, download_order order,
                         sluice_error *err);

/* The files among a tree's entries, less any whose name would lead out of a folder. */
bool hub_tree_files(arena *a, const json_t *tree, hub_files *list, sluice_error *err);
bool hub_is_commit(const char *text);

#endif
