/* HTTP downloads that survive dropped connections. */
#ifndef SLUICE_SOURCE_DOWNLOAD_H
#define SLUICE_SOURCE_DOWNLOAD_H

#include "base/buffer.h"

typedef struct downloader downloader;

/* `token` may be NULL; it is never sent on to another host. A connection that is silent for `stall_seconds`
 * counts as dropped. */
downloader *download_open(const char *token, long stall_seconds, sluice_error *err);
void download_close(downloader *d);

typedef enum { DOWNLOAD_NO_ANSWER = -1, DOWNLOAD_OTHER = 0 } download_cause;
/* Why the last call failed: an HTTP status, or a download_cause. */
int download_failure(const downloader *d);

/* Where a body goes. */
typedef struct download_sink {
    uint64_t held;     /* bytes taken so far; a request asks for the rest */
    uint64_t expected; /* a body that ends sooner was cut off; 0 if unknown */
    bool (*take)(struct download_sink *sink, const char *bytes, size_t size, sluice_error *err);
    /* Forget what was taken: the server has started from the beginning. */
    bool (*restart)(struct download_sink *sink, sluice_error *err);
} download_sink;

bool download_to_sink(downloader *d, const char *url, download_sink *sink, sluice_error *err);
/* Fills an empty buffer with a body of at most 64 MiB. */
bool download_text(downloader *d, const char *url, buffer *out, sluice_error *err);
/* The query of the last answer's link to a next page, from its "?" on, or NULL. Valid until the next call. */
const char *download_next_query(const downloader *d);

typedef struct {
    const char *url, *path;
    uint64_t size;
    const char *hash; /* in hexadecimal: SHA-256 of the bytes, or the SHA-1 that git gives a blob */
    /* For log_progress: this file follows `job_done` of `job_total` bytes. `job` may be NULL. The caller
     * reports the end of the job. */
    const char *job;
    uint64_t job_done, job_total;
} download_order;

#define DOWNLOAD_PARTIAL_SUFFIX ".incomplete"

/* Continues the partial file beside `path`, and renames it once the hash is right. The caller holds a lock.
 */
bool download_file(downloader *d, const download_order *order, sluice_error *err);

#endif
