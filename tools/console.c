/* Errors, logs and progress bars on standard error, and the check of standard output. */
#include "cli.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum { BAR_CELLS = 20, JOB_COLUMNS = 40 };
#define QUIET_SECONDS 0.3 /* a job that ends sooner shows no bar */
#define REDRAW_SECONDS 0.1

static struct {
    char job[128];
    uint64_t first, done; /* a resumed job does not start at 0 */
    double started, next_draw;
    bool is_visible;
} bar;

static pthread_mutex_t bar_lock = PTHREAD_MUTEX_INITIALIZER; /* a server logs from many threads */
static sluice_log_level least_level;

double cli_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

cli_label cli_bytes(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 4; unit++)
        bytes /= 1024;
    cli_label label;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit ? 2 : 0, bytes, units[unit]);
    return label;
}

cli_label cli_parameters(double count) {
    cli_label label;
    snprintf(label.text, sizeof label.text, "%.2f %s", count / (count < 1e9 ? 1e6 : 1e9),
             count < 1e9 ? "M" : "B");
    return label;
}

/* Text from files and arguments must not steer the terminal or split the line. */
static void blank_controls(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = ' ';
}

void cli_set_error(sluice_error *err, const char *format, ...) {
    sluice_error made; /* the arguments may refer to the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.message, sizeof made.message, format, arguments);
    va_end(arguments);
    *err = made;
}

void *cli_allocate(size_t count, size_t size, sluice_error *err) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        CLI_FAIL(err, "out of memory");
    return memory;
}

static void clear_bar(void) {
    if (bar.is_visible)
        fputs("\r\033[K", stderr);
    bar.is_visible = false;
}

void cli_clear_progress(void) {
    pthread_mutex_lock(&bar_lock);
    clear_bar();
    pthread_mutex_unlock(&bar_lock);
}

void cli_log(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    blank_controls(line);
    cli_clear_progress();
    fprintf(stderr, "sluice: %s\n", line);
}

static cli_label amount(double count, const char *unit) {
    if (!strcmp(unit, "B"))
        return cli_bytes(count);
    cli_label label;
    snprintf(label.text, sizeof label.text, "%.0f %s", count, unit);
    return label;
}

static void draw_bar(const char *unit, uint64_t total, double elapsed) {
    double rate = (double)(bar.done - bar.first) / elapsed, share = (double)bar.done / (double)total;
    char figures[128];
    int length = snprintf(figures, sizeof figures, "%3.0f%% of %s, %s/s", 100 * share,
                          amount((double)total, unit).text, amount(rate, unit).text);
    if (rate > 0) {
        long left = (long)MIN((double)(total - bar.done) / rate, 1e6);
        length += snprintf(figures + length, sizeof figures - (size_t)length, ", %ld:%02ld left", left / 60,
                           left % 60);
    }
    /* A line that wraps could not be drawn over, so the bar shrinks to half, and then the job's name. */
    struct winsize window;
    int room =
        (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) || !window.ws_col ? 80 : window.ws_col) - length - 5;
    int cells = MIN(MAX(room - (int)strlen(bar.job), BAR_CELLS / 2), BAR_CELLS),
        filled = (int)(share * cells);
    fprintf(stderr, "\r%.*s [%.*s%*s] %s\033[K", MAX(MIN(JOB_COLUMNS, room - cells), 0), bar.job, filled,
            "####################", cells - filled, "", figures);
    bar.is_visible = true;
}

void cli_progress(const char *job, const char *unit, uint64_t done, uint64_t total) {
    if (!isatty(STDERR_FILENO))
        return;
    double now = cli_seconds();
    char name[sizeof bar.job];
    snprintf(name, sizeof name, "%s", job);
    blank_controls(name);
    pthread_mutex_lock(&bar_lock);
    if (done < bar.done || strcmp(name, bar.job) != 0) {
        memcpy(bar.job, name, sizeof name);
        bar.first = done;
        bar.started = now;
        bar.next_draw = now + QUIET_SECONDS;
    }
    bar.done = done;
    if (done >= total) {
        clear_bar();
        bar.job[0] = '\0';
    } else if (now >= bar.next_draw) {
        draw_bar(unit, total, now - bar.started);
        bar.next_draw = now + REDRAW_SECONDS;
    }
    pthread_mutex_unlock(&bar_lock);
}

static void on_log(void *user, sluice_log_level level, const char *line) {
    (void)user;
    if (level >= least_level)
        cli_log("%s%s", level == SLUICE_LOG_WARNING ? "warning: " : "", line);
}

static void on_progress(void *user, const char *job, const char *unit, uint64_t done, uint64_t total) {
    (void)user;
    cli_progress(job, unit, done, total);
}

void cli_observe(bool verbose) {
    least_level = verbose ? SLUICE_LOG_DEBUG : SLUICE_LOG_INFO;
    sluice_observe(&(sluice_observer){.log = on_log, .progress = on_progress});
}

void cli_log_only_warnings(void) {
    least_level = SLUICE_LOG_WARNING;
}

bool cli_flush(sluice_error *err) {
    if (fflush(stdout) || ferror(stdout))
        return CLI_FAIL(err, "cannot write to standard output: %s", strerror(errno));
    return true;
}

bool cli_print_json(const json_t *value, sluice_error *err) {
    bool ok = !json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
    putchar('\n');
    return cli_flush(err) && (ok || CLI_FAIL(err, "out of memory"));
}
