/* A service's thread, and the inbox and the status through which other threads reach it. */
#include "base/clock.h"
#include "config/config.h"
#include "engine/engine.h"
#include "engine/scheduler.h"

#include <stdlib.h>
#include <string.h>

#define SAVING_SECONDS 3.0
/* How soon an idle service looks again whether the disk has caught up. */
#define DISK_WAIT_SECONDS 0.02

static const sluice_error stopping = {"the server is stopping"};

struct sluice_service {
    scheduler scheduler;
    lexicon words;
    sluice_sampling sampling;
    sluice_engine_info info;
    pthread_t thread;
    bool has_thread;

    monitor desk; /* guards the rest */
    sluice_job *inbox, **inbox_end;
    sluice_service_status status;
    pick_totals picks;
    double progressed; /* by the clock */
    double deadline;   /* for stopping; 0 until then */
    bool has_stopped;
};

static void hand_over(sluice_service *service) {
    scheduler_add(&service->scheduler, service->inbox);
    service->inbox = NULL;
    service->inbox_end = &service->inbox;
}

static void publish_status(sluice_service *service) {
    uint64_t requests = service->status.requests;
    service->status = service->scheduler.status;
    service->status.requests = requests;
    service->picks = engine_picks(service->scheduler.engine);
    for (const sluice_job *job = service->inbox; job; job = job->next)
        service->status.queued++;
    service->progressed = clock_seconds();
}

static void rest(sluice_service *service) {
    if (slots_have_unsaved(&service->scheduler.slots))
        monitor_wait_until(&service->desk, clock_seconds() + DISK_WAIT_SECONDS);
    else
        monitor_wait(&service->desk);
}

static void *serve(void *argument) {
    sluice_service *service = argument;
    monitor_enter(&service->desk);
    for (hand_over(service); service->deadline == 0; hand_over(service)) {
        monitor_leave(&service->desk);
        bool is_busy = scheduler_turn(&service->scheduler);
        monitor_enter(&service->desk);
        publish_status(service);
        if (!is_busy && !service->inbox && service->deadline == 0)
            rest(service);
    }
    double deadline = service->deadline;
    monitor_leave(&service->desk);
    scheduler_stop(&service->scheduler, &stopping, deadline);
    monitor_enter(&service->desk);
    publish_status(service);
    service->has_stopped = true;
    monitor_leave_changed(&service->desk);
    return NULL;
}

static bool start(sluice_service *service, sluice_error *err) {
    service->info = *service->scheduler.info;
    service->info.sequences = service->scheduler.most_running;
    int fault = pthread_create(&service->thread, NULL, serve, service);
    service->has_thread = !fault;
    return !fault || FAIL(err, "cannot start the service's thread: %s", strerror(fault));
}

sluice_service *sluice_service_new(const sluice_model *model, const sluice_vocab *vocab,
                                   const sluice_config *config, sluice_error *err) {
    sluice_service *service = allocate(1, sizeof *service, err);
    if (!service)
        return NULL;
    service->sampling = config->sampling;
    service->desk = (monitor)MONITOR_INITIALIZER;
    service->inbox_end = &service->inbox;
    if (lexicon_init(&service->words, model, vocab, err) &&
        scheduler_init(&service->scheduler, model, vocab, config, err) && start(service, err))
        return service;
    sluice_service_free(service);
    return NULL;
}

void sluice_service_stop(sluice_service *service) {
    monitor_enter(&service->desk);
    if (service->deadline == 0)
        service->deadline = clock_seconds() + SAVING_SECONDS;
    pthread_cond_broadcast(&service->desk.changed);
    for (bool waits = true; waits && !service->has_stopped;)
        waits = monitor_wait_until(&service->desk, service->deadline);
    monitor_leave(&service->desk);
}

void sluice_service_free(sluice_service *service) {
    if (!service)
        return;
    if (service->has_thread) {
        sluice_service_stop(service);
        pthread_join(service->thread, NULL);
    }
    scheduler_free(&service->scheduler);
    lexicon_free(&service->words);
    free(service);
}

const sluice_engine_info *sluice_service_describe(const sluice_service *service) {
    return &service->info;
}

sluice_sampling sluice_service_sampling(const sluice_service *service) {
    return service->sampling;
}

sluice_service_status sluice_service_look(sluice_service *service) {
    monitor_enter(&service->desk);
    sluice_service_status status = service->status;
    status.stalled_seconds = status.queued || status.running ? clock_seconds() - service->progressed : 0;
    monitor_leave(&service->desk);
    return status;
}

sluice_expert_picks sluice_service_picks(sluice_service *service) {
    monitor_enter(&service->desk);
    pick_totals picks = service->picks;
    monitor_leave(&service->desk);
    return (sluice_expert_picks){picks.resident, picks.streamed, picks.on_cpu};
}

char *sluice_service_plan_report(const sluice_service *service, sluice_error *err) {
    return plan_report(engine_plan(service->scheduler.engine), false, err);
}

sluice_job *sluice_service_submit(sluice_service *service, const sluice_request *request, sluice_error *err) {
    sluice_job *job = job_new(request, &service->words, service->scheduler.width, service->info.context, err);
    if (!job)
        return NULL;
    monitor_enter(&service->desk);
    job->number = ++service->status.requests;
    if (service->deadline > 0) {
        job_end(job, SLUICE_EVENT_FAILED, NULL, &stopping);
    } else {
        if (!service->status.queued && !service->status.running)
            service->progressed = clock_seconds();
        service->status.queued++;
        atomic_fetch_add(&job->references, 1);
        *service->inbox_end = job;
        service->inbox_end = &job->next;
    }
    monitor_leave_changed(&service->desk);
    return job;
}
