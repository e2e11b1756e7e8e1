/* Logs and progress, passed to the program's observer. */
#ifndef SLUICE_BASE_LOG_H
#define SLUICE_BASE_LOG_H

#include "base/common.h"
#include "sluice.h"

void log_line(sluice_log_level level, const char *format, ...) PRINTF_LIKE(2, 3);
void log_progress(const char *job, const char *unit, uint64_t done, uint64_t total);

#endif
