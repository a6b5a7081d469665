/* One request and its response, as blocking and asynchronous calls share them. */
#pragma once

#include <curl/curl.h>
#include <event2/buffer.h>
#include <stdbool.h>

#include "base/http/http.h"

/* Starts zeroed, and must not move once it is prepared. */
struct http_message {
    CURL *easy;
    struct curl_slist *headers;
    struct evbuffer *received;
    bool is_open;       /* the headers of a 2xx response are in */
    struct event *wake; /* if set, made active by whatever arrives */
    char failure[CURL_ERROR_SIZE];
};

int http_message_prepare(struct http_message *message, const struct http_request *request,
                         struct error *error);

/* Turns libcurl's result into a response, or else an error. */
int http_message_finish(struct http_message *message, CURLcode code, struct http_response *response,
                        struct error *error);

void http_message_clear(struct http_message *message);
