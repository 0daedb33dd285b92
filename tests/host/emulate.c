// Preloaded, it has a program for the other architecture run by qemu-user, as binfmt_misc would.
// That is the whole machine's, and a test must leave it alone.
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define FOREIGN EM_AARCH64
#define QEMU "/usr/bin/qemu-aarch64"
#else
#define FOREIGN EM_X86_64
#define QEMU "/usr/bin/qemu-x86_64"
#endif

static int is_foreign(const char *path) {
    Elf64_Ehdr header;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    ssize_t length = read(file, &header, sizeof header);
    close(file);
    return length == sizeof header && header.e_machine == FOREIGN;
}

int execve(const char *path, char *const words[], char *const environment[]) {
    if (!is_foreign(path)) return syscall(SYS_execve, path, words, environment);
    const char *emulated[64] = {QEMU, path};
    for (int at = 1; at < 62 && words[at]; at++) emulated[at + 1] = words[at];
    return syscall(SYS_execve, QEMU, emulated, environment);
}
