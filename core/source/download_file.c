/* Downloading to a file: resuming, hashing on the way, and renaming only what is whole. */
#include "source/download.h"

#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHA256_DIGITS = 64 };

typedef struct {
    download_sink sink; /* first, for the casts */
    const download_order *order;
    const char *partial_path;
    int fd;
    EVP_MD_CTX *digest;
} file_sink;

static bool fail_writing(const file_sink *file, sluice_error *err) {
    bool full = errno == ENOSPC || errno == EDQUOT;
    return FAIL(err, "cannot write %s: %s%s", file->partial_path, strerror(errno),
                full ? "; free some space and run again, or point HF_HOME at a larger disk" : "");
}

static bool hash_bytes(file_sink *file, const void *bytes, size_t size, sluice_error *err) {
    return EVP_DigestUpdate(file->digest, bytes, size) || FAIL(err, "libcrypto cannot compute a checksum");
}

static bool start_hash(file_sink *file, sluice_error *err) {
    bool git = strlen(file->order->hash) != SHA256_DIGITS;
    if (!EVP_DigestInit_ex(file->digest, git ? EVP_sha1() : EVP_sha256(), NULL))
        return FAIL(err, "libcrypto cannot start a checksum");
    char header[32];
    int length = snprintf(header, sizeof header, "blob %" PRIu64, file->order->size);
    return !git || hash_bytes(file, header, (size_t)length + 1, err);
}

static bool hash_matches(file_sink *file) {
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char digits[2 * EVP_MAX_MD_SIZE + 1] = "";
    if (!EVP_DigestFinal_ex(file->digest, sum, &size))
        return false;
    for (unsigned i = 0; i < size; i++)
        snprintf(digits + 2 * i, 3, "%02x", sum[i]);
    return strcmp(digits, file->order->hash) == 0;
}

static void report(const download_order *order, uint64_t held) {
    if (order->job && order->job_done + held < order->job_total)
        log_progress(order->job, "B", order->job_done + held, order->job_total);
}

static bool take_bytes(download_sink *sink, const char *bytes, size_t size, sluice_error *err) {
    file_sink *file = (file_sink *)sink;
    if (size > sink->expected - sink->held)
        return FAIL(err, "the server sent more than the %" PRIu64 " bytes that it listed", sink->expected);
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file->fd, bytes + done, size - done));
        if (written < 0)
            return fail_writing(file, err);
        done += (size_t)written;
    }
    report(file->order, sink->held + size);
    return hash_bytes(file, bytes, size, err);
}

static bool restart_file(download_sink *sink, sluice_error *err) {
    file_sink *file = (file_sink *)sink;
    sink->held = 0;
    return ftruncate(file->fd, 0) ? fail_writing(file, err) : start_hash(file, err);
}

/* Hashes what an earlier run left. */
static bool take_over(file_sink *file, sluice_error *err) {
    struct stat status;
    if (fstat(file->fd, &status))
        return FAIL_ERRNO(err, "cannot read %s", file->partial_path);
    if ((uint64_t)status.st_size > file->order->size)
        return restart_file(&file->sink, err);
    if (!start_hash(file, err))
        return false;
    char piece[65536];
    while (file->sink.held < (uint64_t)status.st_size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(file->fd, piece, sizeof piece));
        if (got <= 0)
            return FAIL_ERRNO(err, "cannot read %s", file->partial_path);
        if (!hash_bytes(file, piece, (size_t)got, err))
            return false;
        file->sink.held += (uint64_t)got;
        report(file->order, file->sink.held);
    }
    return true;
}

static bool complete(downloader *d, file_sink *file, sluice_error *err) {
    for (bool inherited = file->sink.held > 0;; inherited = false) {
        if (file->sink.held < file->order->size && !download_to_sink(d, file->order->url, &file->sink, err))
            return false;
        if (hash_matches(file))
            return true;
        if (!inherited)
            break;
        log_line(SLUICE_LOG_INFO, "the part downloaded earlier was damaged; starting again");
        if (!restart_file(&file->sink, err))
            return false;
    }
    unlink(file->partial_path);
    return FAIL(err, "its checksum is wrong, so it was discarded; run again, and check any proxy or mirror");
}

static bool publish(const file_sink *file, sluice_error *err) {
    /* Without the sync, a power cut could leave the final name on missing data. */
    if (fdatasync(file->fd) || rename(file->partial_path, file->order->path))
        return fail_writing(file, err);
    return true;
}

bool download_file(downloader *d, const download_order *order, sluice_error *err) {
    buffer partial = {0};
    if (!buffer_printf(&partial, err, "%s" DOWNLOAD_PARTIAL_SUFFIX, order->path))
        return false;
    file_sink file = {.sink = {.expected = order->size, .take = take_bytes, .restart = restart_file},
                      .order = order,
                      .partial_path = partial.data,
                      .digest = EVP_MD_CTX_new()};
    file.fd = open(partial.data, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    bool ok = (file.fd >= 0 || fail_writing(&file, err)) && (file.digest || FAIL_MEMORY(err)) &&
              take_over(&file, err) && complete(d, &file, err) && publish(&file, err);
    if (file.fd >= 0)
        close(file.fd);
    EVP_MD_CTX_free(file.digest);
    buffer_free(&partial);
    return ok;
}
