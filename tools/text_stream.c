#include "text_stream.h"

#include <stdlib.h>

bool text_stream_open(text_stream *stream, const sluice_vocab *vocab, bool is_chat, sluice_error *err) {
    stream->drops_space = is_chat && sluice_vocab_adds_space(vocab);
    stream->copy = open_memstream(&stream->text, &stream->length);
    if (!stream->copy)
        return CLI_FAIL(err, "out of memory");
    stream->parser = sluice_parser_new(vocab, NULL, NULL, 0, err);
    return stream->parser;
}

static void print_pieces(text_stream *stream) {
    for (sluice_piece piece; sluice_parser_next(stream->parser, &piece); stream->drops_space = false) {
        size_t dropped = stream->drops_space && *piece.text == ' ';
        fwrite(piece.text + dropped, 1, piece.length - dropped, stdout);
        fwrite(piece.text + dropped, 1, piece.length - dropped, stream->copy);
    }
}

bool text_stream_add(text_stream *stream, int32_t token, sluice_error *err) {
    if (!sluice_parser_feed(stream->parser, token, err))
        return false;
    print_pieces(stream);
    return cli_flush(err);
}

bool text_stream_finish(text_stream *stream, sluice_error *err) {
    if (!sluice_parser_finish(stream->parser, err))
        return false;
    print_pieces(stream);
    if (fflush(stream->copy) || ferror(stream->copy))
        return CLI_FAIL(err, "out of memory");
    if (!stream->length || stream->text[stream->length - 1] != '\n')
        putchar('\n');
    return cli_flush(err);
}

void text_stream_free(text_stream *stream) {
    if (stream->copy)
        fclose(stream->copy);
    free(stream->text);
    sluice_parser_free(stream->parser);
}
