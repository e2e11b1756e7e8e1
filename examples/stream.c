/* Streams a chat model's reply to the conversation below: stream MODEL */
#include <sluice_service.h>
#include <stdio.h>

static const char json[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"Name France's capital\"}]}";

int main(int argc, char **argv) {
    sluice_error err = {"usage: stream MODEL"};
    sluice_config *config = argc == 2 ? sluice_config_new(&err) : NULL;
    bool ok = config && sluice_config_set(config, "path", argv[1], &err) &&
              sluice_config_set(config, "no-store", "on", &err);
    sluice_model *model = ok ? sluice_model_open(config, &err) : NULL;
    sluice_vocab *vocab = model ? sluice_vocab_open(config, &err) : NULL;
    sluice_chat *chat = vocab ? sluice_chat_new(vocab, config, &err) : NULL;
    sluice_service *service = chat ? sluice_service_new(model, vocab, config, &err) : NULL;
    int32_t *prompt = NULL;
    size_t count = 0, length;
    ok = service && sluice_chat_prompt(chat, json, sizeof json - 1, &prompt, &count, &err);
    sluice_sampling greedy = {.temperature = 0, .top_p = 1, .repeat_penalty = 1};
    sluice_request request = {prompt, count, .most_tokens = 200, .sampling = greedy, .logprobs = -1};
    sluice_job *job = ok ? sluice_service_submit(service, &request, &err) : NULL;
    sluice_event event = {.kind = job ? SLUICE_EVENT_NOTHING : SLUICE_EVENT_FAILED};
    while (event.kind == SLUICE_EVENT_NOTHING || event.kind == SLUICE_EVENT_TOKEN) {
        sluice_job_next(job, 10, &event, &err);
        if (event.kind != SLUICE_EVENT_TOKEN)
            continue;
        const char *text = sluice_token_text(vocab, event.token, &length);
        fwrite(text, 1, length, stdout);
        fflush(stdout);
    }
    fprintf(stderr, "%s\n", event.kind == SLUICE_EVENT_FAILED ? err.message : "");
    sluice_job_close(job);
    sluice_free(prompt);
    sluice_service_free(service);
    sluice_chat_free(chat);
    sluice_vocab_close(vocab);
    sluice_model_close(model);
    sluice_config_free(config);
    return event.kind == SLUICE_EVENT_FAILED;
}
