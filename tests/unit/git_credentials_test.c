/* Which password real git finds for a host, under the helpers made for a policy's secrets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "git_environment.h"
#include "platform/git_credentials.h"
#include "policy_text.h"

static void gives_each_host_its_placeholder(void **state)
{
    static const char *const cases[][2] = {
        {"https://a.test", "for_A"},    {"https://git.b.test", "for_B"},
        {"https://b.test", "own"},      {"http://a.test", "own"},
        {"https://header.test", "own"}, {"https://others.test", "own"},
        {"https://absent.test", "own"},
    };
    struct policy *policy = policy_from_text("secret A for a.test\n"
                                             "secret B for *.b.test\n"
                                             "secret A for header.test header X-Key\n"
                                             "secret B for others.test others\n"
                                             "secret C for absent.test optional\n");
    struct secret_binding items[] = {{.name = (char[]){"A"}, .placeholder = (char[]){"for_A"}},
                                     {.name = (char[]){"B"}, .placeholder = (char[]){"for_B"}}};
    AUTO_FREE char *parameters =
        git_credentials_parameters("'credential.helper=!echo username=me; echo password=own; :'",
                                   policy, &(struct secret_bindings){items, ARRAY_SIZE(items)});

    (void)state;
    assert_null(git_credentials_parameters(NULL, policy, &(struct secret_bindings){0}));
    policy_free(policy);
    git_environment_clear();
    setenv(GIT_CREDENTIALS_VARIABLE, parameters, 1);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *command =
            xasprintf("echo url=%s | git -C / credential fill | grep -qx password=%s", cases[i][0],
                      cases[i][1]);

        if (system(command) != 0) /* NOLINT(cert-env33-c) */
            fail_msg("%s", command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(gives_each_host_its_placeholder)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
