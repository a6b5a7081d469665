/* The WebSocket of an exec, fed with what a server or a hostile node could send. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/socket.h>

#include <cmocka.h>

#include "cli/kubectl/exec.h"

#define UPGRADE "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define BYTES(text) text, sizeof(text) - 1

static const struct {
    const char *bytes;
    size_t size;
    int lines, code;
    const char *message;
} cases[] = {
    {BYTES(UPGRADE "\x82\x07\x01{}\n{}\n"), 2, -ECONNABORTED, "broke off"},
    {BYTES(UPGRADE "\x02\x00\x00\x02\x01{\x89\x01p\x80\x02}\n"), 1, -ECONNABORTED, "broke off"},
    {BYTES(UPGRADE "\x82\x7e\x00\x04\x01{}\n\x88\x00\x82\x04\x01{}\n"), 1, -ECONNABORTED, "broke"},
    {BYTES(UPGRADE "\x82\x7f\0\0\0\0\0\0\0\x04\x01{}\n"), 1, -ECONNABORTED, "broke off"},
    {BYTES(UPGRADE "\x82\x05\x02oops"), 0, -ECONNABORTED, "broke off: oops"},
    {BYTES(UPGRADE "\x82\x11\x03{\"message\":\"no\"}"), 0, -ECONNABORTED, "broke off: no"},
    {BYTES(UPGRADE "\x82\x04\x09{}\n"), 0, -ECONNABORTED, "broke off"},
    {BYTES(UPGRADE "\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), 0, -EPROTO, "bad WebSocket frame"},
    {BYTES(UPGRADE "\x89\x7e\x01\x00"), 0, -EPROTO, "bad WebSocket frame"},
    {BYTES(UPGRADE "\x82\x81mask!"), 0, -EPROTO, "bad WebSocket frame"},
    {BYTES(UPGRADE "\x82\x04\x01[]\n"), 0, -EPROTO, "not JSON"},
    {BYTES(
         "HTTP/1.1 403 No\r\nTransfer-Encoding: chunked\r\n\r\n10\r\n{\"message\":\"no\"}\r\n0\r\n\r\n"),
     0, -EPERM, "no"},
    {BYTES("HTTP/1.1 500 No\r\n\r\n"), 0, -EIO, "500"},
    {BYTES("\0\1\2"), 0, -ECONNABORTED, "broke off"},
};

static void check(size_t row, size_t step)
{
    int ends[2], lines = 0, result = 0;
    struct error error;

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

    CLEANUP(exec_closep) struct exec *exec = exec_open(ends[0], "/");
    AUTO_CLOSE const int server = ends[1];

    for (size_t sent = 0; result >= 0; sent += step) {
        json_t *line;

        if (sent < cases[row].size)
            assert_int_equal(write(server, cases[row].bytes + sent, step), step);
        else
            shutdown(server, SHUT_WR);
        for (; (result = exec_next(exec, &line, &error)) > 0; lines++)
            json_decref(line);
    }
    assert_int_equal(lines, cases[row].lines);
    assert_int_equal(result, cases[row].code);
    assert_non_null(strstr(error.text, cases[row].message));
}

static void test_whole_and_bytewise(void **state)
{
    (void)state;
    for (size_t row = 0; row < ARRAY_SIZE(cases); row++) {
        check(row, cases[row].size);
        check(row, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_whole_and_bytewise)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
