/* The block formats, from standard input to standard output.
 *     probe-formats            lists them: name, id, weights and bytes per block
 *     probe-formats decode ID  one row to floats
 *     probe-formats encode ID  floats to blocks */
#include "base/file.h"
#include "convert/encode.h"

#include <stdio.h>
#include <stdlib.h>

static bool transform(bool encoding, const format_info *format, const buffer *in, sluice_error *err) {
    size_t count =
        encoding ? in->size / sizeof(float) : (in->size - format->header) / format->bytes * format->block;
    size_t size = encoding ? format_row_bytes(format, count) : count * sizeof(float);
    void *out = allocate(size, 1, err);
    if (!out)
        return false;
    if (encoding)
        encoder_find(format->id)->encode((const float *)in->data, out, count);
    else
        format->decode((const uint8_t *)in->data, out, count);
    bool ok = fwrite(out, 1, size, stdout) == size || FAIL_ERRNO(err, "cannot write");
    free(out);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        const format_info *format;
        for (size_t i = 0; (format = format_at(i)); i++)
            printf("%s %u %u %u\n", format->name, format->id, format->block, format->bytes);
        return 0;
    }
    sluice_error err;
    buffer in = {0};
    bool ok = file_read("/dev/stdin", GIB, &in, &err) &&
              transform(!strcmp(argv[1], "encode"), format_find(strtoul(argv[2], NULL, 10)), &in, &err);
    buffer_free(&in);
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    return !ok;
}
