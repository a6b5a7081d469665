#include "daemon/api/directory.h"

#include "daemon/directory.h"

int api_put_container(struct call *call)
{
    directory_put(call->name, call->body);
    call->reply = json_object();
    return 0;
}

int api_remove_container(struct call *call)
{
    directory_remove(call->name);
    call->reply = json_object();
    return 0;
}

int api_put_listing(struct call *call)
{
    directory_complete(call->body);
    call->reply = json_object();
    return 0;
}
