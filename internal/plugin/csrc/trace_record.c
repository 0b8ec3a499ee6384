/* Appends records to the files that GPUPIN_TRACE lists, for package trace to read. A record is one line: a
 * word, a space and a query string. It goes out in one write, so that processes do not mix and a crash loses
 * nothing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "trace.h"

void record_field(FILE *record, const char *key, const char *value) {
    if (!value)
        return;
    fprintf(record, "&%s=", key);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        fprintf(record, *c <= ' ' || *c > '~' || strchr("%&+;", *c) ? "%%%02x" : "%c", *c);
}

static void record_process(FILE *record) {
    char command[512] = "", thread[17] = "";
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, command, sizeof command - 1);
    if (file >= 0)
        close(file);
    for (ssize_t i = 0; i < length - 1; i++)
        command[i] = command[i] ? command[i] : ' ';
    prctl(PR_GET_NAME, thread);
    fprintf(record, "pid=%d&parent=%d&tid=%ld", getpid(), getppid(), syscall(SYS_gettid));
    record_field(record, "command", command);
    record_field(record, "thread", thread);
    record_field(record, "mask", getenv("CUDA_VISIBLE_DEVICES"));
    record_field(record, "pin", getenv("GPUPIN_PINNED"));
    record_runtimes(record);
}

static void append(const char *line, size_t size) {
    const char *listed = getenv("GPUPIN_TRACE");
    char *paths = strdup(listed ? listed : ""), *rest = paths;
    for (const char *path; (path = strsep(&rest, ":"));) {
        int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
        /* The file is gone once the trace has ended, which a daemon may outlive. */
        if (file < 0 ? errno != ENOENT : write(file, line, size) != (ssize_t)size)
            note(NOTE_TRACE, "cannot write to %s, so the trace misses pid %d: %m", path, getpid());
        if (file >= 0)
            close(file);
    }
    free(paths);
}

static pid_t recorded_pid;

static void write_record(const char *word, const char *api, const char *text, const gp_device *device,
                         int ordinal) {
    char *line = NULL;
    size_t size = 0;
    FILE *record = open_memstream(&line, &size);
    if (!record)
        return;
    fprintf(record, "%s ", word);
    record_process(record);
    record_field(record, "api", api);
    record_field(record, "text", text);
    if (device) {
        fprintf(record, "&ordinal=%d&vendor=%u&software=%d", ordinal, device->vendor,
                device->kind == GP_SOFTWARE);
        record_field(record, "name", device->name);
        record_field(record, "uuid", device->uuid);
        record_field(record, "pci", device->pci);
        record_field(record, "node", device->render[0] ? device->render : device->card);
    }
    if (api)
        record_stack(record);
    fputc('\n', record);
    if (fclose(record) == 0)
        append(line, size);
    free(line);
}

/* A CUDA runtime may have been loaded since the last record. */
static void record_exit(void) {
    if (getpid() == __atomic_load_n(&recorded_pid, __ATOMIC_RELAXED))
        write_record("exit", NULL, NULL, NULL, -1);
}

/* Reports whether this process has not yet recorded a subject. It takes no lock, so it survives a fork. */
static bool is_new(const char *subject) {
    enum { REMEMBERED = 1024 };
    static uint64_t seen[REMEMBERED];
    uint64_t hash = 0xcbf29ce484222325 ^ (uint64_t)getpid() << 8;
    for (const char *c = subject; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3;
    for (int i = 0; i < REMEMBERED; i++) {
        uint64_t found = 0;
        if (__atomic_compare_exchange_n(&seen[i], &found, hash, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return true;
        if (found == hash)
            return false;
    }
    return true;
}

static void record_once(const char *subject, const char *word, const char *api, const char *text,
                        const gp_device *device, int ordinal) {
    int saved_errno = errno;
    if (is_new(subject)) {
        if (__atomic_exchange_n(&recorded_pid, getpid(), __ATOMIC_RELAXED) == 0)
            atexit(record_exit);
        write_record(word, api, text, device, ordinal);
    }
    errno = saved_errno;
}

void record_touch(const char *api, const gp_device *d, int ordinal) {
    char subject[sizeof *d + 32];
    snprintf(subject, sizeof subject, "%s %d %s %s %s %s %s", api, ordinal, d->uuid, d->pci, d->render,
             d->card, d->name);
    record_once(subject, "touch", api, NULL, d, ordinal);
}

void record_event(const char *word, const char *api, const char *text) {
    char subject[512];
    snprintf(subject, sizeof subject, "%s %s %s", word, api, text ? text : "");
    record_once(subject, word, api, text, NULL, -1);
}
