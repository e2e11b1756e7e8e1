/* What the emulator's parts ask of its scheduler. */
#ifndef SLUICE_EMULATED_MACHINE_H
#define SLUICE_EMULATED_MACHINE_H

#include "cuda_runtime.h"

namespace emulated {
enum { LANES = 32, MOST_THREADS = 1024 };

/* The reason of the fault that ended a kernel, or NULL. */
extern const char *failure;
extern char *shared_begin, *shared_end;

void run_grid(const cudaLaunchConfig_t &config, void (*thread)(const void *), const void *closure);

/* Defined only where traffic is counted. `kernel` is NULL after a copy. */
__attribute__((weak)) void work_ended(const void *kernel);

/* Waits for the whole warp. The last lane to arrive calls `instruction` with every lane's operands. */
typedef void warp_instruction(void *const operands[LANES]);
void converge(warp_instruction *instruction, void *operands);
/* `line` tells one barrier of the source from another. */
void block_barrier(int line);
void note_awaited();

void start_copy(void *to, const void *data, int bytes);
void commit_group();
void await_groups(unsigned pending);

/* The warp's instructions, and their operands. */
struct exchange {
    uint32_t value;
    int lane;
    uint32_t result;
};
warp_instruction meet, exchange_values, count_votes, find_largest;

struct matrix_load {
    uint32_t *to;
    const void *row;
};
warp_instruction load_plain, load_transposed;

struct product {
    uint32_t a[4], b[2];
    void *c;
};
warp_instruction f16_m16n8k16, f16_m16n8k8, s8_m16n8k32, s8_m16n8k16, s8_m8n8k16;

float e4m3_to_float(uint8_t bits);
uint8_t e4m3_from_float(float value);
} // namespace emulated

#endif
