/* Without optimisation, it has a cause of slow code. It also loses a block. */
#include <stdlib.h>

static void *volatile block;
static volatile long sink;

static void forgets(void) {
    for (int count = 0; count < 10; count++) block = malloc(10000);
    block = NULL;
}

static void sums(long count) {
    for (long at = 0; at < count; at++) sink = 3 * at; /* the slow loop */
}

int main(int count, char **words) {
    forgets();
    sums(count > 1 ? atol(words[1]) : 600000000);
    return 0;
}
