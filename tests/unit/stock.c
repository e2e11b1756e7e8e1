/* The random weights of synth, as each format's decoder reads them. */
#include "convert/stock.h"

#include <criterion/criterion.h>
#include <math.h>

enum { COLUMNS = 512, ROWS = 512 };

static void expect_moments(stock_room *room, const format_info *format, float deviation) {
    double sum = 0, squares = 0;
    for (int row = 0; row < ROWS; row++) {
        sluice_error err;
        float drawn[COLUMNS], weights[COLUMNS];
        cr_assert(stock_draw(room, format, deviation, COLUMNS, 1, drawn, &err));
        format->decode((const uint8_t *)drawn, weights, COLUMNS);
        for (int i = 0; i < COLUMNS; i++) {
            sum += weights[i];
            squares += weights[i] * weights[i];
        }
    }
    double mean = sum / (ROWS * COLUMNS) / deviation, size = sqrt(squares / (ROWS * COLUMNS)) / deviation;
    cr_expect(fabs(mean) < 0.02 && fabs(size - 1) < 0.05, "%s at %g: mean %.3f and size %.3f of that",
              format->name, deviation, mean, size);
}

Test(stock, every_format_has_no_mean_and_the_size_asked_for) {
    stock_room room = {.random = 1};
    for (size_t i = 0; format_at(i); i++) {
        expect_moments(&room, format_at(i), 1);
        expect_moments(&room, format_at(i), 0.003f);
    }
    arena_free(&room.memory);
}
