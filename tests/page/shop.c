/* A run with phases, threads, recursion and a heap. With an argument, `handle` does more of its work under `upload`. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

static void *volatile block;
static volatile size_t size = 10000;

APART long fib(int depth) { return depth < 2 ? depth : fib(depth - 1) + fib(depth - 2); }
APART void copy(int ms) { SPIN(ms); }
APART void handle(int own_ms, int copy_ms) {
    copy(copy_ms); /* the hottest line of handle */
    SPIN(own_ms);
}
APART void parse_list(int depth);
APART void parse_value(int depth) { if (depth) parse_list(depth); else SPIN(40); }
APART void parse_list(int depth) { parse_value(depth - 1); }
APART void upload(int is_new) { handle(is_new ? 600 : 100, 0); }
APART void download(int is_new) { handle(50, is_new ? 50 : 700); }
APART void load(void) {
    for (int count = 0; count < 100; count++) block = malloc(10000);
    for (int count = 0; count < 400000; count++) memset(block, count, size);
    SPIN(60);
}

APART void *picks(void *unused) {
    pthread_setname_np(pthread_self(), "picker");
    usleep(400000);
    copy(100);
    return unused;
}

int main(int count, char **words) {
    pthread_t picker;
    pthread_create(&picker, NULL, picks, words);
    load();
    upload(count > 1);
    download(count > 1);
    parse_value(2);
    pthread_join(picker, NULL);
    usleep(300000);
    return fib(25) == 0;
}
