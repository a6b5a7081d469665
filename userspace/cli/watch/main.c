/* egressctl-watch, which `egressctl watch` executes. */
#include "cli/watch/host_source.h"
#include "cli/watch/screen.h"

int main(int argc, char **argv)
{
    static struct watch_options options;

    json_abort_without_memory();
    json_object_seed(0);
    if (!watch_options_parse(&options, &command_watch, argc, argv))
        return options.status;
    return screen_run(&options, host_source_open(&options));
}
