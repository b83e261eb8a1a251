/* A child process, a thread that works, and one that sleeps. An argument asks for that many children. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char grain[1 << 22];
static volatile long noise;

static long thread_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void spin(long milliseconds) {
    while (thread_milliseconds() < milliseconds)
        for (int round = 0; round < 100000; round++)
            noise += round;
}

void *mill(void *unused) {
    pthread_setname_np(pthread_self(), "miller");
    while (thread_milliseconds() < 300)
        memset(grain, (int)noise, sizeof grain);
    return unused;
}

void *doze(void *unused) {
    pthread_setname_np(pthread_self(), "sleeper");
    usleep(700000);
    return unused;
}

void in_child(long milliseconds) {
    spin(milliseconds);
    usleep(500000);
    exit(0);
}

int main(int argc, char **argv) {
    int children = argc > 1 ? atoi(argv[1]) : 1;
    for (int child = 0; child < children; child++)
        if (fork() == 0)
            in_child(children > 1 ? 25 : 200);
    pthread_t miller, sleeper;
    pthread_create(&miller, NULL, mill, NULL);
    pthread_create(&sleeper, NULL, doze, NULL);
    pthread_join(miller, NULL);
    pthread_join(sleeper, NULL);
    while (wait(NULL) > 0) {
    }
}
