/* Prints the lines of its input, last one first. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 4096 };
struct line { struct line *previous; char text[]; };

static struct line *keep(const char *text, struct line *previous) {
    struct line *line = malloc(sizeof *line + LONGEST);
    line->previous = previous;
    strcpy(line->text, text);
    return line;
}

int main(void) {
    char text[LONGEST];
    struct line *last = NULL;
    while (fgets(text, sizeof text, stdin)) last = keep(text, last);
    while (last) {
        struct line *previous = last->previous;
        fputs(last->text, stdout);
        free(last);
        last = previous;
    }
}
