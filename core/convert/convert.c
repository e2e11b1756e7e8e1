/* The steps of a conversion: read the config, match every planned tensor with the checkpoint's and the
 * reverse, and only then write. */
#include "convert/convert.h"

#include "base/machine.h"
#include "convert/hf_vocab.h"
#include "convert/transcode.h"

static bool find_type(const char *name, mix *type, sluice_error *err) {
    return mix_find(name ? name : "Q8_0", MIX_ENCODED, type, err);
}

const char *convert_type_name(const char *type, sluice_error *err) {
    mix found;
    return find_type(type, &found, err) ? found.name : NULL;
}

bool convert_check_config(const char *config_json_path, sluice_error *err) {
    hf_config config;
    return hf_config_read(config_json_path, &config, err);
}

static bool write_tensors(const hf_checkpoint *from, gguf_writer *writer, int threads, sluice_error *err) {
    transcoder *t = transcoder_new(&from->config, threads, err);
    bool ok = t;
    for (size_t i = 0; ok && i < from->count; i++)
        ok = from->tensors[i].role == ROLE_ROPE_DIVISORS
                 ? blueprint_write_divisors(writer, &from->config.model, err)
                 : transcode(t, &from->tensors[i], &from->sources[i], writer, err);
    transcoder_free(t);
    return ok;
}

bool convert_folder(const char *folder, const char *out_path, const char *type_name, int threads,
                    sluice_error *err) {
    mix type;
    if (!find_type(type_name, &type, err))
        return false;
    hf_checkpoint from;
    gguf_writer *writer = hf_checkpoint_open(folder, &type, &from, err) ? gguf_writer_new(err) : NULL;
    if (writer)
        blueprint_put(writer, &from.config.model, &type, from.tensors, from.count);
    bool ok = writer && hf_vocab_write(writer, folder, from.config.model.vocabulary, err) &&
              gguf_write_header(writer, out_path, err) &&
              write_tensors(&from, writer, threads > 0 ? threads : machine_default_threads(), err) &&
              gguf_write_end(writer, err);
    gguf_writer_free(writer);
    hf_checkpoint_close(&from);
    return ok;
}
