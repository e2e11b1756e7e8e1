/* The simulated device finds each broken rule, since the tests of placement rest on its silence. */
#include "device/link.h"
#include "ops/ops.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

enum { WIDTH = 64, BYTES = WIDTH * sizeof(float) };
static const sluice_queue COMPUTE = SLUICE_QUEUE_COMPUTE, TRANSFER = SLUICE_QUEUE_TRANSFER;

static device_set *set;
static const device *sim;
static device_link *way;
static void *memory;
static sluice_error err;
static const float row[WIDTH] = {1, 2, 3};

static void set_up(void) {
    cr_redirect_stderr();
    sluice_config *config = sluice_config_new(&err);
    cr_assert(config && sluice_config_set(config, "plugin", BUILD_DIR "/tests/libtest-simulated.so", &err) &&
              sluice_config_set(config, "devices", "sim0", &err) &&
              sluice_config_set(config, "threads", "1", &err));
    set = devices_open(config, &err);
    sluice_config_free(config);
    cr_assert(set, "%s", err.message);
    sim = devices_at(set, 0);
    cr_assert((way = link_open(set, sim, LINK_SMALL_STAGING, &err)));
    cr_assert((memory = link_allocate(way, 3 * (uint64_t)BYTES, 0, "a test", &err)));
}

static void tear_down(void) {
    link_close(way);
    devices_close(set);
}

TestSuite(simulated, .init = set_up, .fini = tear_down, .timeout = 120);

static uint64_t upload(uint64_t index) {
    uint64_t ticket;
    cr_assert(link_write(way, TRANSFER, (place){memory, index * BYTES}, row, BYTES, &err) &&
              link_signal(way, TRANSFER, &ticket, &err));
    return ticket;
}

/* Reads row 0 and writes row 1. */
static void compute(void) {
    sluice_op op = {.size = sizeof op, .kind = SLUICE_OP_COMBINE, .combine.scale = 1};
    op.combine.x = tensor_make(SLUICE_F32, WIDTH, 1, 1);
    op.combine.x.buffer = memory;
    op.combine.out = op.combine.x;
    op.combine.out.offset = BYTES;
    cr_assert(device_run(sim, &op, &err), "%s", err.message);
}

static void expect_violation(const char *words) {
    cr_assert_not(link_drain(way, &err));
    cr_assert(strstr(err.message, words), "%s", err.message);
}

Test(simulated, ordered_or_disjoint_work_passes) {
    float result[WIDTH];
    cr_assert(link_order(way, COMPUTE, upload(0), &err));
    upload(2);
    compute();
    cr_assert(link_read(way, result, (place){memory, BYTES}, BYTES, &err) && link_finish_reads(way, &err));
    cr_assert(result[2] == row[2]);
    upload(0);
    cr_assert(link_drain(way, &err), "%s", err.message);
}

Test(simulated, an_op_races_with_an_earlier_upload) {
    upload(0);
    compute();
    expect_violation("race");
}

Test(simulated, an_upload_races_with_an_earlier_op) {
    cr_assert(link_wait(way, TRANSFER, upload(0), &err));
    compute();
    upload(0);
    expect_violation("race");
}

Test(simulated, staging_is_overwritten) {
    void *address;
    sluice_fault fault;
    sluice_copy copy = {memory, link_allocate_staging(way, BYTES, &address, &err), .bytes = BYTES};
    memset(address, 1, BYTES);
    cr_assert(sim->memory->copy(sim->handle, TRANSFER, &copy, &fault));
    memset(address, 2, BYTES);
    expect_violation("overwritten");
}

Test(simulated, a_buffer_is_released_in_use) {
    upload(0);
    link_release_after(way, link_buffer_count(way) - 1);
    expect_violation("released");
}

Test(simulated, a_copy_is_out_of_bounds) {
    cr_assert_not(link_write(way, COMPUTE, (place){memory, 2 * BYTES + 1}, row, BYTES, &err));
    expect_violation("exceeds its buffer");
}

Test(simulated, a_buffer_is_left_at_close) {
    device second;
    sluice_fault fault;
    cr_assert(device_open_variant(set, sim, NULL, &second, &err));
    cr_assert(second.memory->allocate(second.handle, SLUICE_BUFFER_DEVICE, BYTES, 0, NULL, &fault));
    device_close(&second);
    cr_assert_stderr_eq_str("sim0: ABI VIOLATION: 1 buffers and 0 recordings were left at close\n");
}
