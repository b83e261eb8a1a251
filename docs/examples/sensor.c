/* Firmware for a Cortex-M3. It needs no library and no start-up file. */
#define APART __attribute__((noinline))
volatile unsigned reading;

APART void filter(int taps) {
    for (int i = 0; i < taps; i++) reading = reading * 31 + i;
}
APART void control(void) { filter(30000); }
APART void report(void) { filter(10000); }

void reset(void) {
    for (;;) control(), report();
}
/* The first stack pointer, and where to start. */
__attribute__((section(".vectors"), used)) static void *const vectors[] = {(void *)0x20010000, reset};
