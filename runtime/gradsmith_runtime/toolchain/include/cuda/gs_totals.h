/* The running total of each kind of reduction, in one thread. Where a team has shared the terms,
 * `merge` leaves the total of all in each of its threads. */
#ifndef GS_TOTALS_H
#define GS_TOTALS_H

#include "gs_math.h"
#include "gs_scalars.h"
#include "gs_sums.h"

struct gs_team {
    int size, lane;
    unsigned members; /* of the warp */

    gs_team() = default;
    GS_METHOD explicit gs_team(int given) : size(given), lane(gs_thread() & (given - 1)) {
        members = ~0u >> (GS_WARP - size) << (gs_thread() & (GS_WARP - size));
    }
};

#define GS_FOR_PARTNERS(distance, team) for (int distance = 1; distance < team.size; distance *= 2)

#if GS_IS_FLOAT

/* Which of two equal terms is kept, as 0 and -0 are, must not differ within a team. */
GS_INLINE V gs_merged_maximum(V top, gs_team team) {
    GS_FOR_PARTNERS(distance, team) {
        V other = gs_exchange(team.members, top.x, distance);
        top = team.lane & distance ? gs_maximum(other, top) : gs_maximum(top, other);
    }
    return top;
}

struct gs_sum : gs_sum_total {
    GS_METHOD void merge(gs_team team) {
        V x = result();
        GS_FOR_PARTNERS(distance, team) x += gs_exchange(team.members, x.x, distance);
        *this = gs_sum(), run = x;
    }
};

/* In double, so that a partial product of float32 terms does not leave the range. */
struct gs_prod {
    double product = 1;

    GS_METHOD void add(V x) { product *= x.x; }
    GS_METHOD void merge(gs_team team) {
        GS_FOR_PARTNERS(distance, team) product *= gs_exchange(team.members, product, distance);
    }
    GS_METHOD V result() const { return (T)product; }
};

struct gs_max {
    V top = -GS_INFINITY;

    GS_METHOD void add(V x) { top = gs_maximum(top, x); }
    GS_METHOD void merge(gs_team team) { top = gs_merged_maximum(top, team); }
    GS_METHOD V result() const { return top; }
};

/* The sum of exp(x - shift). The shift moves only when a term is well above it, which is rare. */
struct gs_logsumexp {
    V shift = -GS_INFINITY;
    gs_sum sum;

    GS_METHOD static V exp_above(V x, V shift) { return gs_exp(gs_zero_where(x == shift, x - shift)); }
    GS_METHOD void shift_to(V top) { sum.scale(exp_above(shift, top)), shift = top; }
    GS_METHOD void add(V x) {
        if (x.x > shift.x + 3) shift_to(x);
        sum.add(exp_above(x, shift));
    }
    GS_METHOD void merge(gs_team team) { shift_to(gs_merged_maximum(shift, team)), sum.merge(team); }
    GS_METHOD V result() const { return shift + gs_log(sum.result()); }
};

GS_INLINE double gs_merged_sum(double total, double x) { return total + x; }
GS_INLINE double gs_merged_prod(double total, double x) { return total * x; }
GS_INLINE double gs_merged_max(double total, double x) { return x != x || x > total ? x : total; }
GS_INLINE double gs_merged_min(double total, double x) { return x != x || x < total ? x : total; }

GS_INLINE double gs_merged_logsumexp(double total, double x) {
    double top = gs_merged_max(total, x);
    return fabs(top) < GS_INF ? top + log1p(exp(-fabs(total - x))) : top;
}

#endif

/* The greatest term, with the first and the last place where it is; -1 before any term. NaN is the
 * greatest of all. */
template <class E> struct gs_greatest {
    E top;
    int64_t first = -1, last = -1;
    bool has_terms = false;

    GS_METHOD void join(E x, int64_t from, int64_t to) {
        bool ties = has_terms && (x == top || (x != x && top != top));
        if (ties) first = gs_minimum_int(first, from), last = gs_maximum_int(last, to);
        if (!ties && (!has_terms || x > top || x != x)) top = x, first = from, last = to;
        has_terms = true;
    }
    GS_METHOD void merge(gs_team team) {
        GS_FOR_PARTNERS(distance, team) {
            E x = gs_exchange(team.members, top, distance);
            int64_t from = gs_exchange(team.members, first, distance), to = gs_exchange(team.members, last, distance);
            if (gs_exchange(team.members, (int)has_terms, distance)) join(x, from, to);
        }
    }
};

#if GS_IS_FLOAT
struct gs_place_total : gs_greatest<T> {
    GS_METHOD gs_place_total() { top = -GS_INFINITY; }
    GS_METHOD void add(V x, int64_t place) { join(x.x, place, place); }
    GS_METHOD V result() const { return top; }
};
#endif

struct gs_place_total_int : gs_greatest<int64_t> {
    GS_METHOD gs_place_total_int() { top = INT64_MIN; }
    GS_METHOD void add(int64_t x, int64_t place) { join(x, place, place); }
    GS_METHOD int64_t result() const { return top; }
};

struct gs_sum_int {
    int64_t sum = 0;

    GS_METHOD void add(int64_t x) { sum = gs_add_int(sum, x); }
    GS_METHOD void merge(gs_team team) { GS_FOR_PARTNERS(distance, team) add(gs_exchange(team.members, sum, distance)); }
    GS_METHOD int64_t result() const { return sum; }
};

struct gs_max_int {
    int64_t top = INT64_MIN;

    GS_METHOD void add(int64_t x) { top = gs_maximum_int(top, x); }
    GS_METHOD void merge(gs_team team) { GS_FOR_PARTNERS(distance, team) add(gs_exchange(team.members, top, distance)); }
    GS_METHOD int64_t result() const { return top; }
};

struct gs_any_total {
    int found = 0;

    GS_METHOD void add() { found = 1; }
    GS_METHOD void merge(gs_team team) { GS_FOR_PARTNERS(distance, team) found |= gs_exchange(team.members, found, distance); }
    GS_METHOD bool result() const { return found; }
};

#endif
