// A tile's sums where there are no cooperative matrices. A thread has four rows, and every eighth column so
// that all threads save alike on a narrow tile.

const uint OWN_ROWS = 4, ROW_LANES = TILE / OWN_ROWS, COLUMN_LANES = 8, OWN_COLUMNS = TILE / COLUMN_LANES;

vec4 sums[OWN_COLUMNS];

uint own_row(uint i) {
    return THREAD % ROW_LANES + i * ROW_LANES;
}
uint own_column(uint j) {
    return THREAD / ROW_LANES + j * COLUMN_LANES;
}
bool column_needed(uint j) {
    return j * COLUMN_LANES < columns;
}

void clear_sums() {
    UNROLLED for (uint j = 0; j < OWN_COLUMNS; j++)
        sums[j] = vec4(0);
}

void put_sums() {
    UNROLLED for (uint j = 0; j < OWN_COLUMNS; j++) {
        vec4 rest = sums[j];
        ROLLED for (uint i = 0; i < OWN_ROWS; i++, rest = rest.yzwx)
            put_result(own_row(i), own_column(j), rest.x);
    }
}
