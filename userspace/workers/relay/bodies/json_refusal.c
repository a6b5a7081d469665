#include "workers/relay/bodies/json_refusal.h"

#include "workers/relay/bodies/json_body.h"

bool json_refusal(const struct head *head, unsigned status, const char *text,
                  struct own_reply *reply)
{
    const char *accepted = head_find(head, "accept") ?: "";

    if (!strstr(accepted, "application/vnd.github") && !strstr(accepted, "application/vnd.git-lfs"))
        return false;
    json_body_reply(reply, status, json_pack("{s:o}", "message", json_body_message(text)));
    return true;
}
