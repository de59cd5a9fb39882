/* Sorts the terms of `sorted` and `argsort`, as far as they are needed. */
#include "services.h"

/* Up to this many terms are kept in order by insertion. */
#define MOST_INSERTED 24
#define INFINITY_BITS INT64_C(0x7ff0000000000000)

/* A term's key above its position, so that one comparison orders two terms. */
typedef __int128 rank;

static inline rank rank_of(gs_term term, bool are_integers) {
    int64_t key = term.key.integer, magnitude = key & INT64_MAX;
    /* The bits of a real grow with its magnitude. Both zeros are equal, and so are all NaNs. */
    if (!are_integers) key = magnitude > INFINITY_BITS ? INT64_MAX : key < 0 ? -magnitude : magnitude;
    return (rank)((unsigned __int128)key << 64 | ((uint64_t)term.position ^ UINT64_C(1) << 63));
}

#define RANK(term) rank_of(term, are_integers)

static inline void swap(gs_term *a, gs_term *b) {
    gs_term first = *a;
    *a = *b, *b = first;
}

/* Moves terms[last] down among the ordered terms before it. */
static inline void insert(gs_term *terms, int64_t last, bool are_integers) {
    gs_term term = terms[last];
    for (; last && RANK(term) < RANK(terms[last - 1]); last--) terms[last] = terms[last - 1];
    terms[last] = term;
}

/* Most later terms cost one comparison, with the largest that is kept. */
static void sort_by_insertion(gs_term *terms, int64_t count, int64_t needed, bool are_integers) {
    for (int64_t k = 1; k < needed; k++) insert(terms, k, are_integers);
    rank largest = RANK(terms[needed - 1]);
    for (int64_t k = needed; k < count; k++) {
        if (RANK(terms[k]) >= largest) continue;
        swap(&terms[k], &terms[needed - 1]);
        insert(terms, needed - 1, are_integers);
        largest = RANK(terms[needed - 1]);
    }
}

static void sift_down(gs_term *heap, int64_t count, int64_t parent, bool are_integers) {
    for (int64_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && RANK(heap[child]) < RANK(heap[child + 1]);
        if (RANK(heap[parent]) >= RANK(heap[child])) return;
        swap(&heap[parent], &heap[child]);
    }
}

static void sort_by_heap(gs_term *terms, int64_t count, bool are_integers) {
    for (int64_t k = count / 2; k--;) sift_down(terms, count, k, are_integers);
    while (--count) {
        swap(&terms[0], &terms[count]);
        sift_down(terms, count, 0, are_integers);
    }
}

/* Splits the terms around the median of three, and returns its place. The loop has no branch. */
static int64_t partition(gs_term *terms, int64_t count, bool are_integers) {
    gs_term *a = terms + count / 4, *b = terms + count / 2, *c = b + count / 4, *last = terms + count - 1;
    if (RANK(*b) < RANK(*a)) swap(a, b);
    swap(RANK(*c) < RANK(*a) ? a : RANK(*c) < RANK(*b) ? c : b, last);
    rank pivot = RANK(*last);
    gs_term *larger = terms;
    for (gs_term *term = terms; term < last; term++) {
        bool is_smaller = RANK(*term) < pivot;
        swap(term, larger);
        larger += is_smaller;
    }
    swap(larger, last);
    return larger - terms;
}

/* Quicksort, which leaves alone what is not needed, and gives up after too many bad splits. */
static void sort(gs_term *terms, int64_t count, int64_t needed, bool are_integers, int splits_left) {
    while (needed > MOST_INSERTED) {
        if (!splits_left--) {
            sort_by_heap(terms, count, are_integers);
            return;
        }
        int64_t place = partition(terms, count, are_integers);
        sort(terms + place + 1, count - place - 1, needed - place - 1, are_integers, splits_left);
        count = place;
        if (needed > count) needed = count;
    }
    if (needed > 0) sort_by_insertion(terms, count, needed, are_integers);
}

void gs_sort(gs_term *terms, int64_t count, int64_t needed, bool are_integers) {
    int bits = 64 - __builtin_clzll(count | 1);
    sort(terms, count, needed < count ? needed : count, are_integers, 2 * bits);
}
