/* Sums the forces between all pairs of particles, with OpenMP. */
#include <math.h>
#include <stdio.h>

enum { PARTICLES = 30000 };
static double position[PARTICLES], force[PARTICLES];

static void add_forces(void) {
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < PARTICLES; i++)
        for (int j = 0; j < i; j++) force[i] += 1 / sqrt(1 + fabs(position[i] - position[j]));
}

int main(void) {
    for (int i = 0; i < PARTICLES; i++) position[i] = sin(i);
    add_forces();
    printf("%.0f\n", force[PARTICLES - 1]);
}
