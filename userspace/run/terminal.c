#include "run/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <termios.h>

#include "util/cleanup.h"

bool terminal_is_ours_alone(void)
{
    return getpgrp() == getpid() && tcgetpgrp(STDIN_FILENO) == getpid() && isatty(STDOUT_FILENO);
}

void terminal_lend(pid_t group)
{
    if (tcgetpgrp(STDIN_FILENO) == getpgrp())
        tcsetpgrp(STDIN_FILENO, group);
}

void terminal_reclaim(void)
{
    AUTO_CLOSE const int terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    const pid_t foreground = terminal < 0 ? -1 : tcgetpgrp(terminal);

    if (foreground > 0 && kill(-foreground, 0) < 0 && errno == ESRCH)
        tcsetpgrp(terminal, getpgrp());
}

bool terminal_is_raw(void)
{
    struct termios settings;

    return tcgetattr(STDERR_FILENO, &settings) == 0 && !(settings.c_lflag & ICANON);
}
