#!/usr/bin/env bats
# A sandbox's own Unix sockets behave as they do with no sandbox, though a broker connects them.
# shellcheck disable=SC2016,SC2154  # Quoted scripts are for the sandbox; bats sets $stderr.

load ../lab/lab
load ../lab/warm
load run.bash

# assert_as_outside [PREFIX...]: the Python program on standard input prints the same in a sandbox.
assert_as_outside() {
    {
        echo 'import array, errno, os, signal, struct, threading, time; from socket import *'
        echo 'def attempt(call, *arguments):
    try: return call(*arguments)
    except OSError as error: return errno.errorcode[error.errno]'
        cat
    } >program
    install -d -o "$LAB_USER" outside inside
    run_command env -C outside as_user "$@" python3 ../program
    local -r expected=$output

    assert [ "$expected" ]
    run_command env -C inside "${BY_ROOT[@]}" --fail-on-deny -- "$@" python3 ../program
    assert_output "$expected"
}

@test "own sockets of every kind work, by any path" {
    assert_as_outside <<'END'
os.mkdir("deep"); os.symlink("deep", "link")
directory = os.open("deep", os.O_PATH)
for kind in SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM:
    name = f"own-{kind}"
    ways = [f"deep/{name}", f"link/{name}", os.path.abspath(f"deep/{name}"),
            f"/proc/self/fd/{directory}/{name}", f"/dev/fd/{directory}/{name}",
            f"/proc/self/cwd/deep/{name}", f"/proc/self/root{os.getcwd()}/deep/{name}"]
    for ways in ways, [f"\0{name}"]:
        server = socket(AF_UNIX, kind); server.bind(ways[0])
        if kind != SOCK_DGRAM:
            server.listen()
        for way in ways:
            client = socket(AF_UNIX, kind); client.connect(way); client.send(b"hi")
            print(client.getpeername(), (server if kind == SOCK_DGRAM else server.accept()[0]).recv(9))
END
}

@test "the errors are the kernel's, and a dead socket is no denial" {
    assert_as_outside <<'END'
def bound(name, kind=SOCK_STREAM):
    server = socket(AF_UNIX, kind); server.bind(name); return server
bound("stale").close(); os.mknod("file"); os.mkdir("shut")
held = [bound("deaf"), bound("\0deaf"), bound("other-type", SOCK_DGRAM), bound("shut/in"), bound("mode")]
for server in held[3:]:
    server.listen()
os.chmod("shut", 0); os.chmod("mode", 0o500)
for name in "missing", "stale", "file", "file/below", "deaf", "\0deaf", "\0missing", "other-type", "shut/in", "mode":
    print(repr(name), attempt(socket(AF_UNIX).connect, name))
sender = socket(AF_UNIX, SOCK_DGRAM)
print(attempt(sender.sendto, b"x" * 10**7, "other-type"), attempt(sender.sendto, b"", "other-type"))
print(attempt(socket(AF_UNIX).sendto, b"x", "other-type"))
END
}

CREDENTIALS='
server = socket(AF_UNIX); server.bind("server"); server.listen()
for _ in range(3):
    child = os.fork()
    if not child:
        socket(AF_UNIX).connect("server"); os._exit(0)
    os.waitpid(child, 0)
    pid, uid, gid = struct.unpack("3i", server.accept()[0].getsockopt(SOL_SOCKET, SO_PEERCRED, 12))
    print(pid == child, uid, gid)'

@test "a server sees its real client, even one that has ended" {
    assert_as_outside <<<"$CREDENTIALS"
}

@test "it does so in bubblewrap's namespaces too" {
    assert_as_outside bwrap --unshare-all --uid 7 --gid 8 --ro-bind / / --proc /proc --dev /dev \
        --tmpfs "$WORK/inside" --tmpfs "$WORK/outside" <<<"$CREDENTIALS"
}

@test "a program in bubblewrap reaches a server outside it, at a path of bubblewrap's making" {
    run_command "${BY_USER[@]}" --fail-on-deny -- bash -ec 'read -r < <(unixpeer serve stream proxy)
        bwrap --unshare-all --ro-bind / / --tmpfs /mnt --bind proxy /mnt/bridge \
            unixpeer send stream /mnt/bridge'
    assert_output /mnt/bridge
}

@test "a datagram keeps its parts, descriptors, sender and credentials" {
    assert_as_outside <<'END'
server, client = socket(AF_UNIX, SOCK_DGRAM), socket(AF_UNIX, SOCK_DGRAM)
server.bind("server"); client.bind("client"); server.setsockopt(SOL_SOCKET, SO_PASSCRED, 1)
reader, writer = os.pipe()
print(client.sendmsg([b"one ", b"two"], [(SOL_SOCKET, SCM_RIGHTS, array.array("i", [writer]))], 0, "server"))
data, control, _, sender = server.recvmsg(99, 999)
control = {kind: value for _, kind, value in control}
pid, uid, gid = struct.unpack("3i", control[SCM_CREDENTIALS])
os.write(array.array("i", control[SCM_RIGHTS])[0], b"through the pipe")
server.sendto(b"reply", sender)
print(data, sender, pid == os.getpid(), uid, gid, os.read(reader, 99), client.recv(99))
END
    run_command "${BY_ROOT[@]}" --fail-on-deny -- bash -ec 'exec 5< <(unixpeer serve dgram own)
        read -ru 5; sidestep sendmmsg own; sidestep narrow-send own; head -n 2 <&5'
    assert_output $'reached own\nreached own'
}

@test "a full backlog blocks until there is room, a time-out or a signal" {
    assert_as_outside <<'END'
server = socket(AF_UNIX); server.bind("full"); server.listen(0)
first = socket(AF_UNIX); first.connect("full")
client = socket(AF_UNIX); client.setblocking(False)
print(attempt(client.connect, "full"))
client = socket(AF_UNIX); client.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("2l", 0, 100000))
print(attempt(client.connect, "full"))
def interrupt(*_):
    raise OSError(errno.ETIME, "")
signal.signal(signal.SIGALRM, interrupt); signal.setitimer(signal.ITIMER_REAL, 0.1)
print(attempt(socket(AF_UNIX).connect, "full"))
threading.Timer(0.2, server.accept).start()
print(attempt(socket(AF_UNIX).connect, "full"))
END
}

@test "a blocked call goes on after a signal whose handler asks for that, with or without threads" {
    assert_as_outside <<'END'
import ctypes
libc = ctypes.CDLL(None, use_errno=True)
server = socket(AF_UNIX); server.bind("full"); server.listen(0)
socket(AF_UNIX).connect("full")
woken, wake = os.pipe(); os.set_blocking(wake, False); signal.set_wakeup_fd(wake)
signal.signal(signal.SIGUSR1, lambda *_: None); signal.siginterrupt(signal.SIGUSR1, False)
for has_thread in False, True:
    if has_thread:
        threading.Thread(target=signal.pause, daemon=True).start()
    if not os.fork():
        while open(f"/proc/{os.getppid()}/stat").read().split()[2] == "R": time.sleep(0.01)
        time.sleep(0.1); os.kill(os.getppid(), signal.SIGUSR1); os.read(woken, 1)
        server.accept(); os._exit(0)
    client = socket(AF_UNIX)
    print(libc.connect(client.fileno(), struct.pack("H4s", AF_UNIX, b"full"), 6), ctypes.get_errno())
    os.wait()
END
}

@test "they work from a directory that admits only its user, as on FUSE or NFS" {
    mkdir private
    spawn owners-fuse private "$LAB_UID"
    wait_until grep -q "$WORK/private fuse" /proc/self/mounts
    run as_user env -C private egressctl run -- bash -c \
        'read -r < <(unixpeer serve stream "$1"); unixpeer send stream "$1"' bash "$WORK/own"
    umount --lazy private
    assert_output "$WORK/own"
}

# bats test_tags=race
@test "many clients at once, of a server that no other process may inspect, all get through" {
    assert_as_outside <<'END'
import ctypes
from concurrent.futures import ThreadPoolExecutor
ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
server = socket(AF_UNIX); server.bind("busy"); server.listen(1000)
def visit(_):
    with socket(AF_UNIX) as client:
        return attempt(client.connect, "busy")
print(set(ThreadPoolExecutor(32).map(visit, range(500))))
END
}

@test "they work while run itself is stopped" {
    start_script 'read -r < <(unixpeer serve stream own); ready; await go
        unixpeer send stream own' "${BY_ROOT[@]}"
    kill -STOP "$SPAWNED"
    : >go
    wait_until grep -q own out
    kill -CONT "$SPAWNED"
    assert_ends 0
}
