// What the products for many tokens share. A workgroup takes TILE rows of one matrix and up to TILE columns:
// consecutive tokens, or the pairs of a tile from sort.comp. Two threads load each row and each column.

const uint TILE = THREADS / 2;

shared uint column_pairs[TILE];
uint matrix, first_row, columns;
// What this thread loads. Past the edge it repeats the last, whose results are then dropped.
address weight_row;
uint input_row;

// False if the tile is empty.
bool find_tile() {
    uint across = how_many(p.rows, TILE), tile = WORKGROUP / across, first = tile * TILE;
    first_row = WORKGROUP % across * TILE;
    matrix = 0;
    columns = min(p.tokens - first, TILE);
    if (present(p.tiles)) {
        Words entry = Words(row_of(p.tiles, tile));
        matrix = entry.at[0];
        first = entry.at[1];
        columns = entry.at[2];
    }
    if (columns == 0)
        return false;
    uint pair = first + min(THREAD / 2, columns - 1);
    if (present(p.tiles))
        pair = INTEGERS(p.order, 0)[pair];
    if (THREAD % 2 == 0)
        column_pairs[THREAD / 2] = pair;
    input_row = pair / p.sharers;
    weight_row = row_of(p.weight, min(first_row + THREAD / 2, p.rows - 1), matrix);
    return true;
}

// The row and column count within the tile.
void put_result(uint row, uint column, float value) {
    row += first_row;
    if (row < p.rows && column < columns) {
        uint pair = column_pairs[column];
        FLOATS(p.result, pair)[row] = value + addend(p.bias, matrix, row) + addend(p.residual, pair, row);
    }
}
