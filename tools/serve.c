/* sluice serve: runs the HTTP server until a signal ends it. */
#include "cli.h"
#include "server/server.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static const sluice_option flags[] = {
    {.name = "metrics", .help = "/metrics is always served"},
    {.name = "no-warmup", .help = "there is never a warm-up"},
    {.name = "no-webui", .help = "do not serve the page at /"},
    {0},
};

static sem_t stop_request;

/* A device that hangs must not keep the process. The store's files are whole at every moment. */
static void on_deadline(int number) {
    (void)number;
    static const char message[] = "sluice: error: the engine did not stop in time\n";
    ssize_t ignored = write(STDERR_FILENO, message, sizeof message - 1);
    (void)ignored;
    _exit(CLI_FAILURE);
}

static void on_stop(int number) {
    (void)number;
    sem_post(&stop_request);
}

/* A second signal ends the process at once, as any does while the model loads. */
static bool catch_signals(sluice_error *err) {
    struct sigaction stop = {.sa_handler = on_stop, .sa_flags = SA_RESETHAND | SA_RESTART};
    if (sem_init(&stop_request, 0, 0) || sigaction(SIGTERM, &stop, NULL) || sigaction(SIGINT, &stop, NULL) ||
        signal(SIGALRM, on_deadline) == SIG_ERR || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return CLI_FAIL(err, "cannot handle signals: %s", strerror(errno));
    return true;
}

static int run(const cli_call *call, sluice_error *err) {
    server_options options = {.logs_requests = true, .has_page = !cli_given(call, "no-webui")};
    server *s = server_start(call->config, options, err);
    bool ok = s && catch_signals(err);
    if (ok) {
        cli_log("listening on %s", server_url(s));
        while (sem_wait(&stop_request) && errno == EINTR)
            continue;
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {.tv_sec = 4, .tv_usec = 500000}}, NULL);
    }
    server_stop(s);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return cli_status(ok);
}

const cli_command serve_command = {
    .name = "serve",
    .summary = "Serve OpenAI's, Anthropic's and llama-server's HTTP APIs",
    .flags = flags,
    .purposes = CLI_ENGINE_PURPOSES | SLUICE_FOR_CHAT | SLUICE_FOR_SAMPLING | SLUICE_FOR_SERVER,
    .run = run,
};
