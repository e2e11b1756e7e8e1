/* The extension tables, and what their calls have in common. */
#ifndef SLUICE_CUDA_EXTENSIONS_CUH
#define SLUICE_CUDA_EXTENSIONS_CUH

#include "device.cuh"

extern const sluice_memory_table memory_table;
extern const sluice_queue_table queue_table;
extern const sluice_timestamp_table timestamp_table;
extern const sluice_replay_table replay_table;
extern const sluice_rounding_table rounding_table;

/* Makes the GPU current, since any thread may call and it may last have used another. */
cuda_device &enter(void *handle);
/* False, with the device's failure, if it has one. */
bool healthy(const cuda_device &device, sluice_fault *fault);
/* For a call whose failure leaves the device usable. */
bool attempt(cudaError_t status, const char *doing, sluice_fault *fault);

bool open_queues(cuda_device &device);
void close_queues(cuda_device &device);

inline cudaStream_t stream_of(const cuda_device &device, sluice_queue queue) {
    return queue == SLUICE_QUEUE_COMPUTE ? device.stream : device.transfer_stream;
}

void launch_op(cuda_device &device, const sluice_op &op);

#endif
