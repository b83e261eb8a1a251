/* Heat spreads along a rod that is cut into one piece for each rank. Rank 2 has been given three times the cells. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double relax(double *cells, int count) {
    double change = 0;
    for (int i = 1; i < count - 1; i++) {
        double next = (cells[i - 1] + cells[i] + cells[i + 1]) / 3;
        change += next - cells[i];
        cells[i] = next;
    }
    return change;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int count = rank == 2 ? 3000000 : 1000000;
    double *cells = calloc(count, sizeof *cells), total = 0;
    for (int i = 0; i < count; i++) cells[i] = 1 + i % 100;
    for (int step = 0; step < 50; step++) {
        double change = relax(cells, count);
        MPI_Allreduce(&change, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("last change %g\n", total);
    return MPI_Finalize();
}
