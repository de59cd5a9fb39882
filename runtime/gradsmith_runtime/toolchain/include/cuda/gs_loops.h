/* What the stages of an indexed kernel are written with on a GPU. cuda/stages.py launches each.
 *
 * A crew of threads works on one part of one slice, and spreads each nest of loops among itself.
 * A crew that has tiles or steps is a block, or else one thread. Within a nest, a team of up to a
 * warp computes each element, and shares the terms of its reductions. */
#ifndef GS_LOOPS_H
#define GS_LOOPS_H

#include "gs_passes.h"
#include "gs_scalars.h"
#include "gs_tiles.h"
#include "gs_totals.h"

#if GS_IS_FLOAT
#define GS_LIKE_T real
#else
#define GS_LIKE_T integer
#endif

struct gs_array {
    char *data; /* null if nothing needs it */
    int64_t step; /* in elements, along the time of a recurrence without a layout */
    int64_t strides[GS_MOST_AXES]; /* in bytes, from slice to slice */
};

struct gs_slices {
    int64_t rank, extents[GS_MOST_AXES], count, parts, crew;
};

template <int array_count, int attribute_count> struct gs_stage {
    gs_slices slices;
    gs_array arrays[array_count];
    gs_scalar attributes[attribute_count + 1];
};

template <class E> struct gs_stepped {
    E *data;
    int64_t step;

    GS_METHOD E &operator[](int64_t t) const { return data[t * step]; }
    GS_METHOD explicit operator bool() const { return data; }
};

struct gs_crew {
    const gs_slices &slices;
    int64_t size, member, slice, parts_left;

    GS_METHOD gs_crew(const gs_slices &given) : slices(given), size(given.crew) {
        int64_t thread = gs_block() * GS_THREADS + gs_thread(), number = thread / size;
        member = thread - number * size;
        slice = number / slices.parts;
        parts_left = number - slice * slices.parts;
    }
    GS_METHOD bool is_idle() const { return slice >= slices.count; }

    template <class E> GS_METHOD E *array(const gs_array &of) const {
        return (E *)(of.data + gs_offset(slices.extents, of.strides, 0, slices.rank, slice));
    }
    template <class E> GS_METHOD gs_stepped<E> stepped(const gs_array &of) const { return {array<E>(of), of.step}; }

    /* Where its part starts along one more axis, from the last. */
    GS_METHOD int64_t part(int64_t length, int64_t granule) {
        int64_t count = (length + granule - 1) / granule, own = parts_left % count;
        parts_left /= count;
        return own * granule;
    }
};

/* The elements of a nest that one team computes. */
struct gs_spread {
    gs_team team;
    int64_t number, count, stride, left;

    /* Where the terms lie `along` memory, a team reads them at once. Else it only uses idle threads. */
    GS_METHOD gs_spread(const gs_crew &crew, int64_t elements, int64_t terms, bool are_along) : count(elements) {
        int size = 1;
        while (size < GS_WARP && 4 * size <= terms && 2 * size * (are_along ? 1 : elements) <= crew.size) size *= 2;
        team = gs_team(size);
        number = crew.member / size, stride = crew.size / size;
    }
    GS_METHOD bool has_turn() { return (left = number) < count; }

    /* The element's index along one more axis, from the last. */
    GS_METHOD int64_t along(int64_t length) {
        int64_t above = left / length, index = left - above * length;
        left = above;
        return index;
    }
};

#define GS_SPREAD(each, ...) for (gs_spread each(crew, __VA_ARGS__); each.has_turn(); each.number += each.stride)

/* A kernel that converts a dense array. From an absent one, it writes zeros. */
struct gs_conversion {
    char *to, *from;
    int64_t to_dtype, from_dtype, to_bytes, from_bytes, count;
};

#define GS_DEFINE_CONVERSION(name)                                                                 \
    GS_KERNEL(name, gs_conversion) {                                                               \
        int64_t k = gs_block() * GS_THREADS + gs_thread();                                         \
        if (k >= launch.count) return;                                                             \
        char *to = launch.to + k * launch.to_bytes, *from = launch.from + k * launch.from_bytes;   \
        if (launch.from_dtype <= GS_INT64_DATA)                                                    \
            gs_set_element(to, launch.to_dtype, gs_element<int64_t>(from, launch.from_dtype));     \
        else                                                                                       \
            gs_set_element(to, launch.to_dtype, gs_element<T>(from, launch.from_dtype));           \
    }

#endif
