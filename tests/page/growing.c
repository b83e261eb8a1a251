/* Two callers of one function. The argument multiplies the work of `growing`. */
#include <stdlib.h>
#include <time.h>

static volatile long noise;

void spin(int units) {
    clock_t end = clock() + units * CLOCKS_PER_SEC / 4;
    while (clock() < end)
        for (int round = 0; round < 1000000; round++)
            noise += round;
}

void steady(void) { spin(2); }
void growing(int units) { spin(units); }

int main(int argc, char **argv) {
    steady();
    growing(atoi(argv[argc - 1]));
}
