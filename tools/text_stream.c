/* Prints a reply in whole UTF-8 characters, though tokens may end within one. */
#include "text_stream.h"

#include <stdlib.h>
#include <utf8proc.h>

static void emit(text_stream *stream, const void *bytes, size_t length) {
    fwrite(bytes, 1, length, stdout);
    fwrite(bytes, 1, length, stream->copy);
    stream->pending_length = 0;
}

static void replace_pending(text_stream *stream) {
    if (stream->pending_length)
        emit(stream, "\xef\xbf\xbd", 3);
}

static void add_byte(text_stream *stream, uint8_t byte) {
    bool continues = (byte & 0xc0) == 0x80;
    if (!continues)
        replace_pending(stream);
    stream->pending[stream->pending_length++] = byte;
    utf8proc_int32_t character;
    if (utf8proc_iterate(stream->pending, (utf8proc_ssize_t)stream->pending_length, &character) > 0)
        emit(stream, stream->pending, stream->pending_length);
    else if (stream->pending_length == sizeof stream->pending)
        replace_pending(stream);
}

bool text_stream_add(text_stream *stream, const char *bytes, size_t length, sluice_error *err) {
    if (!stream->copy)
        stream->copy = open_memstream(&stream->text, &stream->length);
    if (!stream->copy)
        return CLI_FAIL(err, "out of memory");
    for (size_t i = 0; i < length; i++)
        add_byte(stream, (uint8_t)bytes[i]);
    return cli_flush(err);
}

bool text_stream_finish(text_stream *stream, sluice_error *err) {
    replace_pending(stream);
    if (stream->copy && (fflush(stream->copy) || ferror(stream->copy)))
        return CLI_FAIL(err, "out of memory");
    if (!stream->length || stream->text[stream->length - 1] != '\n')
        putchar('\n');
    return cli_flush(err);
}

void text_stream_free(text_stream *stream) {
    if (stream->copy)
        fclose(stream->copy);
    free(stream->text);
}
