/* The file that llama-perplexity saves: a header, the tokens of all chunks, then a row for each scored
 * position. A row is a float scale, a float floor and one 16-bit step above that floor for each token, padded
 * to 4 bytes. */
#include "saved_logits.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define MAGIC "_logits_"
/* Logits further than this below the largest are saved as that. */
#define SAVED_RANGE 16.0F

typedef struct {
    char magic[8];
    int32_t context, vocabulary, chunks;
} file_header;

typedef struct {
    float scale, floor;
} row_header;

static bool read_bytes(saved_logits *saved, void *to, size_t size, sluice_error *err) {
    return fread(to, 1, size, saved->file) == size ||
           CLI_FAIL(err, "cannot read %s: %s", saved->path,
                    ferror(saved->file) ? strerror(errno) : "it is cut off");
}

static size_t step_bytes(const saved_logits *saved) {
    return roundup(saved->vocabulary, 2) * sizeof *saved->steps;
}

static bool read_header(saved_logits *saved, sluice_error *err) {
    file_header header;
    struct stat status;
    if (fstat(fileno(saved->file), &status) || fread(&header, sizeof header, 1, saved->file) != 1 ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.context < 3 ||
        header.vocabulary < 1 || header.chunks < 1)
        return CLI_FAIL(err,
                        "%s is not a logits file; save one with llama-perplexity --kl-divergence-base FILE",
                        saved->path);
    saved->context = (size_t)header.context;
    saved->vocabulary = (size_t)header.vocabulary;
    saved->chunks = (size_t)header.chunks;
    double rows = (double)scored_per_chunk(saved->context) * (double)(2 * sizeof(float) + step_bytes(saved));
    double size = sizeof header + header.chunks * (rows + (double)(saved->context * sizeof *saved->tokens));
    return (double)status.st_size >= size ||
           CLI_FAIL(err, "%s is cut off: it has %jd bytes of %.0f; let llama-perplexity finish saving it",
                    saved->path, (intmax_t)status.st_size, size);
}

bool saved_logits_open(saved_logits *saved, const char *path, sluice_error *err) {
    *saved = (saved_logits){.path = path, .file = fopen(path, "rbe")};
    if (!saved->file)
        return CLI_FAIL(err, "cannot open %s: %s", path, strerror(errno));
    if (!read_header(saved, err))
        return false;
    size_t count = saved->context * saved->chunks;
    saved->tokens = cli_allocate(count, sizeof *saved->tokens, err);
    saved->steps = cli_allocate(1, step_bytes(saved), err);
    saved->log_probabilities = cli_allocate(saved->vocabulary, sizeof(float), err);
    if (!saved->tokens || !saved->steps || !saved->log_probabilities ||
        !read_bytes(saved, saved->tokens, count * sizeof *saved->tokens, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if ((size_t)saved->tokens[i] >= saved->vocabulary)
            return CLI_FAIL(err, "%s is damaged: it holds token %d of %zu", path, saved->tokens[i],
                            saved->vocabulary);
    return true;
}

bool saved_logits_next(saved_logits *saved, sluice_error *err) {
    row_header row;
    if (!read_bytes(saved, &row, sizeof row, err) || !read_bytes(saved, saved->steps, step_bytes(saved), err))
        return false;
    if (!(row.scale >= 0 && isfinite(row.floor) && row.floor + row.scale * UINT16_MAX < 1))
        return CLI_FAIL(err, "%s is damaged: one of its rows does not hold probabilities", saved->path);
    for (size_t i = 0; i < saved->vocabulary; i++)
        saved->log_probabilities[i] = row.floor + row.scale * (float)saved->steps[i];
    return true;
}

static bool write_bytes(saved_logits *saved, const void *from, size_t size, sluice_error *err) {
    return (fwrite(from, 1, size, saved->file) == size && !fflush(saved->file)) ||
           CLI_FAIL(err, "cannot write %s: %s", saved->path, strerror(errno));
}

bool saved_logits_create(saved_logits *saved, const int32_t *tokens, sluice_error *err) {
    file_header header = {
        .context = (int32_t)saved->context, (int32_t)saved->vocabulary, (int32_t)saved->chunks};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    saved->file = fopen(saved->path, "wbxe");
    if (!saved->file)
        return CLI_FAIL(err, "cannot create %s: %s%s", saved->path, strerror(errno),
                        errno == EEXIST ? "; add --kl-divergence to compare with it, or remove it" : "");
    saved->steps = cli_allocate(1, step_bytes(saved), err);
    return saved->steps && write_bytes(saved, &header, sizeof header, err) &&
           write_bytes(saved, tokens, saved->context * saved->chunks * sizeof *tokens, err);
}

bool saved_logits_add(saved_logits *saved, const float *logits, float top, double normaliser,
                      sluice_error *err) {
    float least = top - SAVED_RANGE;
    row_header row = {SAVED_RANGE / UINT16_MAX, (float)(least - normaliser)};
    for (size_t i = 0; i < saved->vocabulary; i++)
        saved->steps[i] = (uint16_t)lrintf(fminf(fmaxf((logits[i] - least) / row.scale, 0), UINT16_MAX));
    return write_bytes(saved, &row, sizeof row, err) &&
           write_bytes(saved, saved->steps, step_bytes(saved), err);
}

void saved_logits_close(saved_logits *saved) {
    if (saved->file)
        fclose(saved->file);
    free(saved->tokens);
    free(saved->steps);
    free(saved->log_probabilities);
}
