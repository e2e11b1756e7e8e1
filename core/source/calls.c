/* The library's calls that find a source's files and hand them to a lower layer. */
#include "config/config.h"
#include "convert/convert.h"
#include "convert/gguf_writer.h"
#include "sluice_internal.h"
#include "source/source.h"
#include "text/vocab.h"

#include <stdlib.h>

sluice_vocab *sluice_vocab_open(const sluice_config *config, sluice_error *err) {
    char *path = source_resolve(config->model, err);
    sluice_vocab *vocab = path ? vocab_open(path, err) : NULL;
    free(path);
    return vocab;
}

bool sluice_convert(const char *source, const char *out_path, const char *type, int32_t threads,
                    sluice_error *err) {
    /* The arguments are checked before a download that may take hours. */
    if (!convert_type_name(type, err) || !gguf_check_path(out_path, err))
        return false;
    char *folder = source_folder(source, err);
    bool ok = folder && convert_folder(folder, out_path, type, threads, err);
    free(folder);
    return ok;
}
