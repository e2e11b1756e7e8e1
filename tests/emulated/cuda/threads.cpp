/* Runs a grid: one block at a time, each thread a fiber. A warp runs alone from barrier to barrier, and a
 * lane from one warp instruction to the next, so a missing barrier shows as stale data. The order of blocks,
 * warps and lanes is reversed every other time. Shared memory, and the target of a copy that has not been
 * awaited, hold NaNs. */
#include "machine.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;

extern "C" void __asan_unpoison_memory_region(void *, size_t) __attribute__((weak, visibility("default")));

/* Saves the registers that a call must preserve, and continues on another stack. */
extern "C" void switch_stacks(void **save, void *resume);
asm(".text; switch_stacks:"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

namespace emulated {
const char *failure;
char *shared_begin, *shared_end;

/* The odd size spreads the stacks over the cache's sets. */
enum { STACK_BYTES = (64 << 10) + 448, SAVED_REGISTERS = 6 };

struct pending_copy {
    void *to;
    char data[16];
    int bytes;
    unsigned group;
};

struct fiber {
    void *stack;
    bool done, awaited;
    unsigned groups;
    std::vector<pending_copy> copies;
};

static fiber fibers[MOST_THREADS];
static char *stacks;
static void *scheduler;
static void (*thread_body)(const void *);
static const void *thread_closure;
static unsigned reversal; /* 0 or LANES - 1 */
static int barrier_line;

/* Of the warp that is running. */
static unsigned arrived;
static warp_instruction *awaited_instruction;
static void *warp_operands[LANES];

void fault(const char *reason) {
    void *abandoned;
    failure = reason;
    switch_stacks(&abandoned, scheduler);
}

static void resume(void **save, unsigned thread) {
    threadIdx.x = thread;
    switch_stacks(save, fibers[thread].stack);
}

/* Passes to the warp's next lane that has not finished, or after the last to the scheduler. */
static void pass_on() {
    unsigned thread = threadIdx.x;
    if (arrived)
        fault("only some lanes of a warp reached a shuffle, vote, matrix instruction or warp barrier");
    for (unsigned next = (thread ^ reversal) + 1; next % LANES; next++)
        if (!fibers[next ^ reversal].done)
            return resume(&fibers[thread].stack, next ^ reversal);
    switch_stacks(&fibers[thread].stack, scheduler);
}

void converge(warp_instruction *instruction, void *operands) {
    unsigned thread = threadIdx.x, turn = (thread ^ reversal) % LANES;
    unsigned next = ((thread ^ reversal) - turn + (turn + 1) % LANES) ^ reversal;
    if (turn != arrived || fibers[next].done || (turn && instruction != awaited_instruction))
        fault("the lanes of a warp diverged at a shuffle, vote, matrix instruction or warp barrier");
    awaited_instruction = instruction;
    warp_operands[thread % LANES] = operands;
    if (++arrived == LANES) {
        arrived = 0;
        instruction(warp_operands);
    }
    resume(&fibers[thread].stack, next);
}

void block_barrier(int line) {
    if (barrier_line && barrier_line != line)
        fault("the threads of a block wait at different barriers");
    barrier_line = line;
    pass_on();
}

void note_awaited() {
    fibers[threadIdx.x].awaited = true;
}

void start_copy(void *to, const void *data, int bytes) {
    fiber &self = fibers[threadIdx.x];
    if ((uintptr_t)to % bytes || to < shared_begin || (char *)to + bytes > shared_end)
        fault("an asynchronous copy's target is misaligned or outside shared memory");
    self.copies.push_back({to, {}, bytes, self.groups});
    memcpy(self.copies.back().data, data, bytes);
    memset(to, 0xff, bytes);
}

void commit_group() {
    fibers[threadIdx.x].groups++;
}

void await_groups(unsigned pending) {
    fiber &self = fibers[threadIdx.x];
    auto copy = self.copies.begin();
    for (; copy != self.copies.end() && copy->group + pending < self.groups; ++copy)
        memcpy(copy->to, copy->data, copy->bytes);
    self.copies.erase(self.copies.begin(), copy);
}

static void run_thread() {
    thread_body(thread_closure);
    if (!fibers[threadIdx.x].awaited)
        fault("a thread ended without await_earlier_kernels");
    fibers[threadIdx.x].done = true;
    pass_on();
}

static void prepare(unsigned thread) {
    fiber &self = fibers[thread];
    /* As if run_thread had been called, and were about to be returned to. */
    void **top = (void **)(stacks + (size_t)(thread + 1) * STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = (void *)run_thread;
    self.stack = top - 2 - SAVED_REGISTERS;
    self.done = self.awaited = false;
    self.groups = 0;
    self.copies.clear();
}

static void run_warp(unsigned warp) {
    for (unsigned turn = warp * LANES; turn < (warp + 1) * LANES; turn++)
        if (!fibers[turn ^ reversal].done)
            return resume(&scheduler, turn ^ reversal);
}

static void run_block() {
    unsigned warps = blockDim.x / LANES;
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        prepare(thread);
    memset(shared_begin, 0xff, shared_end - shared_begin);
    reversal ^= LANES - 1;
    do {
        barrier_line = 0;
        for (unsigned i = 0; i < warps && !failure; i++)
            run_warp(reversal ? warps - 1 - i : i);
    } while (barrier_line && !failure);
}

void run_grid(const cudaLaunchConfig_t &config, void (*thread)(const void *), const void *closure) {
    static bool backwards;
    const size_t stack_bytes = (size_t)MOST_THREADS * STACK_BYTES;
    if (!stacks)
        stacks =
            (char *)mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* Of the exact size, so that AddressSanitizer sees its bounds. */
    if (stacks == MAP_FAILED || posix_memalign((void **)&shared_begin, 128, config.dynamicSmemBytes)) {
        failure = "the emulator is out of memory";
        return;
    }
    shared_end = shared_begin + config.dynamicSmemBytes;
    gridDim = config.gridDim, blockDim = config.blockDim, threadIdx = {0, 0, 0};
    thread_body = thread, thread_closure = closure;
    backwards = !backwards;
    size_t blocks = (size_t)gridDim.x * gridDim.y * gridDim.z;
    for (size_t i = 0; i < blocks && !failure; i++) {
        size_t block = backwards ? blocks - 1 - i : i;
        blockIdx = dim3(block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y);
        run_block();
    }
    free(shared_begin);
    shared_begin = nullptr;
    if (failure && __asan_unpoison_memory_region)
        __asan_unpoison_memory_region(stacks, stack_bytes);
}
} // namespace emulated
