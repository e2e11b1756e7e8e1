#include "experts/policy.h"

#include <math.h>
#include <stdlib.h>

/* Times that differ by less than this factor are the same. */
#define SAME_TIME 1.01
/* An expert that is expected to get fewer tokens than this may well get none. */
#define SURE_TOKENS 2.0f
/* The link should rather have a little left to do than stand still. */
#define IDLE_MARGIN 1.1

static int busiest_first(const void *a, const void *b) {
    const expert_load *x = a, *y = b;
    if (x->tokens != y->tokens)
        return x->tokens > y->tokens ? -1 : 1;
    return x->expert < y->expert ? -1 : 1;
}

void policy_sort(expert_load *loads, uint32_t count) {
    qsort(loads, count, sizeof *loads, busiest_first);
}

static split_choice outcome(const split_costs *c, uint32_t streamed, uint32_t count, double on_gpu,
                            double on_cpu) {
    split_choice o = {streamed, .link_done = c->link_free + streamed * c->upload, .gpu_done = c->gpu_free};
    if (streamed)
        o.gpu_done = fmax(o.link_done, c->gpu_free) + c->wave + on_gpu;
    if (streamed < count) {
        /* Uploads draw on the same RAM as the CPU does, so it cannot end before all that is read. */
        double late = fmax(0, streamed + fmin(0, c->link_free) / c->upload);
        double reading = (late + count - streamed) * c->cpu.reading;
        o.cpu_done = c->cpu_free + late * c->staging + fmax(on_cpu, reading);
    }
    o.all_done = fmax(o.gpu_done, o.cpu_done) + (streamed < count ? c->send : 0);
    return o;
}

split_choice policy_choose(const split_costs *costs, const expert_load *missing, uint32_t count) {
    double on_gpu = 0, on_cpu = 0;
    for (uint32_t i = 0; i < count; i++)
        on_cpu += expert_seconds(costs->cpu, missing[i].tokens);
    split_choice best = outcome(costs, 0, count, 0, on_cpu);
    double least = best.all_done, bar = least / SAME_TIME;
    uint32_t most = costs->forced < 0 ? count : (uint32_t)lround(costs->forced * count);
    for (uint32_t streamed = 1; streamed <= most; streamed++) {
        on_gpu += expert_seconds(costs->gpu, missing[streamed - 1].tokens);
        on_cpu -= expert_seconds(costs->cpu, missing[streamed - 1].tokens);
        split_choice next = outcome(costs, streamed, count, on_gpu, on_cpu);
        bool warms = missing[streamed - 1].tokens > costs->worth_caching;
        if (costs->forced >= 0 || next.all_done < (warms ? least * SAME_TIME : fmin(bar, least)))
            best = next;
        least = fmin(least, next.all_done);
    }
    return best;
}

split_forecast policy_forecast(split_costs costs, const expert_load *expected, uint32_t count, double idle) {
    costs.link_free = -idle;
    costs.cpu_free = costs.fetch;
    uint32_t streamed = policy_choose(&costs, expected, count).streamed, uploads = 0;
    while (uploads < streamed && expected[uploads].tokens >= SURE_TOKENS &&
           (uploads + 1) * costs.upload <= IDLE_MARGIN * idle)
        uploads++;
    return (split_forecast){uploads, streamed < count || !count};
}
