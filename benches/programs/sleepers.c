/* sleepers THREADS SECONDS: that many threads, the first among them, sleep for that long. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned seconds;

static void *sleeps(void *unused) {
    sleep(seconds);
    return unused;
}

int main(int count, char **words) {
    int others = count == 3 ? atoi(words[1]) - 1 : 0;
    pthread_t *ids = calloc(others + 1, sizeof *ids);
    seconds = count == 3 ? atoi(words[2]) : 0;
    for (int i = 0; i < others; i++) pthread_create(&ids[i], NULL, sleeps, NULL);
    sleeps(NULL);
    for (int i = 0; i < others; i++) pthread_join(ids[i], NULL);
}
