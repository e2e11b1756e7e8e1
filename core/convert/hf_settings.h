/* Reading the values of a config.json. The first failure is kept, so that they can be read one after another;
 * a value that fails reads as the least one allowed. */
#ifndef SLUICE_CONVERT_HF_SETTINGS_H
#define SLUICE_CONVERT_HF_SETTINGS_H

#include "base/error.h"

#include <jansson.h>

enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 18, MAX_HEADS = 512, MAX_EXPERTS = 4096 };

typedef struct {
    json_t *root; /* of the text model */
    bool failed;
    sluice_error *err;
} hf_settings;

#define REFUSE(s, ...) ((s)->failed = (s)->failed || !FAIL((s)->err, __VA_ARGS__))

/* NULL for a key that is absent or null. */
json_t *setting(const json_t *object, const char *key);
/* Of two keys, the first if it is present. */
const char *setting_spelling(const json_t *object, const char *key, const char *other);
const char *setting_text(const json_t *value, const char *absent);
/* An `absent` outside the range makes the key required. A count is at least 1; a whole number may be 0. */
double setting_real(hf_settings *s, const json_t *object, const char *key, double least, double most,
                    double absent);
uint32_t setting_count(hf_settings *s, const json_t *object, const char *key, uint32_t most, uint32_t absent);
uint32_t setting_whole(hf_settings *s, const char *key, uint32_t most);
bool setting_is_on(hf_settings *s, const char *key);

/* These take a JSON object as text. The first supplies absent keys; the second refuses any other value. */
void settings_default(hf_settings *s, const char *defaults);
void settings_require(hf_settings *s, const json_t *object, const char *only);

#endif
