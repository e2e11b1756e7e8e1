/* The progress bar, drawn only where standard error is a terminal. */
#include "cli.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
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
    cli_blank_controls(name);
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
