/* words FILE: counts the words in a file, and how many different ones there are. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUCKETS 65536

struct entry {
    struct entry *next;
    char word[64];
};

static struct entry *buckets[BUCKETS];

static unsigned hash(const char *word) {
    unsigned sum = 0;
    for (; *word; word++) sum = sum + *word;
    return sum % BUCKETS;
}

static struct entry *find(struct entry *entry, const char *word) {
    while (entry && strcmp(entry->word, word) != 0) entry = entry->next;
    return entry;
}

/* Returns 1 if the word is new. */
int remember(const char *word) {
    struct entry **bucket = &buckets[hash(word)];
    if (find(*bucket, word)) return 0;
    struct entry *entry = malloc(sizeof *entry);
    strcpy(entry->word, word);
    entry->next = *bucket;
    *bucket = entry;
    return 1;
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!file) return fputs("usage: words FILE\n", stderr), 2;
    char word[64];
    long all = 0, different = 0;
    while (fscanf(file, "%63s", word) == 1) {
        all++;
        different += remember(word);
    }
    printf("%ld words, %ld different\n", all, different);
}
