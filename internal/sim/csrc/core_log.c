/* The event log: a line of JSON for each event, appended in one write so that processes can share the file.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "machine.h"

static char path[PATH_MAX];

static void find_log(void) {
    const char *name = getenv("GPUSIM_LOG");
    snprintf(path, sizeof path, "%s", name ? name : "");
}

/* Copies text so that it can stand between JSON's quotes. */
static void plain(char *out, size_t room, const char *text) {
    size_t n = 0;
    for (; text && text[n] && n + 1 < room; n++) {
        unsigned char c = text[n];
        out[n] = c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c;
    }
    out[n] = '\0';
}

void sim_log(sim_api api, const char *event, const sim_card *card, uint64_t bytes, const char *detail) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_log);
    if (!path[0])
        return;
    char kind[32], note[SIM_TEXT], line[2 * SIM_TEXT];
    plain(kind, sizeof kind, event);
    plain(note, sizeof note, detail);
    int length = snprintf(line, sizeof line,
                          "{\"api\":\"%s\",\"event\":\"%s\",\"gpu\":%d,\"slice\":%d,\"bytes\":%llu,"
                          "\"detail\":\"%s\",\"pid\":%d,\"tid\":%ld}\n",
                          sim_api_name(api), kind, card ? card->gpu : -1, card ? card->slice : -1,
                          (unsigned long long)bytes, note, getpid(), syscall(SYS_gettid));
    /* No descriptor is kept, because a program may close ours or look for leaks. */
    int saved = errno, file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line, length) != length)
        fprintf(stderr, "gpusim: cannot write to %s: %m\n", path);
    if (file >= 0)
        close(file);
    errno = saved;
}
