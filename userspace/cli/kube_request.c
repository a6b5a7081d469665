#include "api/author.h"
#include "cli/command.h"
#include "cli/node/change.h"
#include "cli/node/view.h"
#include "cli/output.h"

/* For a caller who neither reads nor goes away. */
#define LONGEST_SECONDS 3600

/* It takes no option, so that no word can mean more here than it did to the admission policy. */
enum word {
    WORD_VERB = 1,
    WORD_NAMESPACE,
    WORD_USER,
    WORD_REQUEST,
    WORD_COUNT
};

static int read_request(const char *text, struct node_request *request, struct error *error)
{
    AUTO_JSON json_t *json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    if (!json_is_object(json))
        return error_set(error, -EINVAL, "the request is not a JSON object");
    /* A member from a newer client may have been meant to narrow a change. */
    return fields_check_known(node_request_fields, json, error)
               ?: fields_read(node_request_fields, json, request, error);
}

static int serve(char **words, const struct node_request *request, struct error *error)
{
    const struct node_scope scope = {words[WORD_NAMESPACE], .request = request};
    AUTO_JSON json_t *results = json_array();

    if (string_equal(words[WORD_VERB], "view"))
        return node_view(&scope, words[WORD_USER], error);
    *author_of_process() = (struct author){request->by, request->reason, words[WORD_USER]};

    const int result = author_check(author_of_process(), error)
                           ?: node_change(&scope, words[WORD_VERB], results, error);

    node_view_send("results", results);
    *author_of_process() = (struct author){0};
    return result;
}

static int kube_request_main(int argc, char **argv)
{
    CLEANUP(node_request_clear) struct node_request request = {0};
    struct error error;

    if (argc == 2 && string_equal(argv[1], "--help"))
        return command_help(&command_kube_request);
    if (argc != WORD_COUNT)
        return command_misuse(&command_kube_request, "only 'kubectl egressctl' runs this");
    alarm(LONGEST_SECONDS);

    const int result =
        read_request(argv[WORD_REQUEST], &request, &error) ?: serve(argv, &request, &error);
    AUTO_JSON json_t *last =
        result < 0 ? output_describe_error(result, error.text) : json_pack("{s:b}", "done", true);

    output_json(last);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command command_kube_request = {
    .name = NODE_COMMAND,
    .help = "Usage: egressctl " NODE_COMMAND " VERB NAMESPACE USER JSON\n"
            "\n"
            "Answers 'kubectl egressctl' for this node.\n",
    .main = kube_request_main,
};
