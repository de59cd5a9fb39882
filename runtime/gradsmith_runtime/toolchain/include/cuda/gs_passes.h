/* What the kernel of a formula is written with on a GPU. cuda/passes.py fills in its launch.
 *
 * A power of two of a block's threads, its lanes, take one slice through all passes. Each lane takes
 * packs of four elements. With too few slices, blocks also share a slice by chunks. The kernel is
 * then launched once for each pass, and merges the totals that the chunks of earlier passes left. */
#ifndef GS_PASSES_H
#define GS_PASSES_H

#include "gs_math.h"
#include "gs_sums.h"

#define GS_PACK 4
#define GS_FOR_PACK(k) _Pragma("unroll") for (int k = 0; k < GS_PACK; k++)
#define GS_POSITION (-2) /* as a dtype: the operand has no memory, and its offsets are its values */

#if GS_IS_FLOAT
typedef double gs_number;
#define gs_attribute(index) (launch.attributes[index].real)
#define GS_HIGHEST GS_INFINITY
#define GS_LOWEST (-GS_INFINITY)
#else
typedef int64_t gs_number;
#define gs_attribute(index) (launch.attributes[index].integer)
#define GS_HIGHEST ((T)(~(gs_unsigned)0 >> 1))
#define GS_LOWEST (-GS_HIGHEST - 1)
#endif

struct gs_box {
    int64_t slice_rank, rank, extents[GS_MOST_AXES]; /* the axes of the slices come first */
    int64_t slices, count, packs, packs_in_row;
    int64_t lanes;
    int64_t is_across; /* neighbouring threads take neighbouring slices, which lie side by side */
    int64_t groups, chunks; /* how many blocks share the slices, and each slice */
    int64_t pass;           /* the one that this launch sweeps, or -1 for all */
    uint64_t wanted;        /* bit k: the gradient of tensor k */
    T *partials;
};

struct gs_operand {
    char *data;
    int64_t dtype;
    /* If so it is a sum over slices, and has a row for all those that the same lanes take. */
    int64_t is_summed;
    int64_t strides[GS_MOST_AXES]; /* in bytes */
};

template <int operand_count, int attribute_count> struct gs_launch {
    gs_box box;
    gs_operand operands[operand_count];
    gs_scalar attributes[attribute_count + 1];
};

template <class E> struct alignas(GS_PACK * sizeof(E) > 16 ? 16 : GS_PACK * sizeof(E)) gs_four {
    E items[GS_PACK];
};

template <class E> GS_INLINE bool gs_is_packed(const char *first, int64_t stride, int count) {
    return stride == sizeof(E) && count == GS_PACK && (uint64_t)first % alignof(gs_four<E>) == 0;
}

/* Halves are widened when they are used, so that the loads of all operands are under way at once. */
struct gs_pack {
    gs_four<T> wide;
    gs_four<uint16_t> halves;
    int half_dtype = 0;

    GS_METHOD V operator[](int k) const {
#if defined(GS_FLOAT32)
        if (half_dtype == GS_BFLOAT16_DATA) return gs_from_bfloat16(halves.items[k]);
        if (half_dtype) return gs_widen_float16(halves.items[k]);
#endif
        return wide.items[k];
    }
};

/* One pack of a slice. Its lanes past the end of a row repeat the last element. */
struct gs_place {
    int64_t pack, row, column;
    int count;
};

GS_INLINE bool gs_is_half(int dtype) {
    return GS_IS_FLOAT && sizeof(T) == 4 && (dtype == GS_FLOAT16_DATA || dtype == GS_BFLOAT16_DATA);
}

template <gs_combine combine> struct gs_total {
    V top = combine == GS_MAX ? GS_LOWEST : GS_HIGHEST;
    gs_sum_total sum;

    GS_METHOD static V combined(V a, V b) {
        return combine == GS_SUM ? a + b : combine == GS_MAX ? gs_maximum(a, b) : gs_minimum(a, b);
    }
    GS_METHOD void add(bool is_there, V x) {
        if (is_there && combine == GS_SUM) sum.add(x);
        if (is_there && combine != GS_SUM) top = combined(top, x);
    }
    GS_METHOD V result() { return combine == GS_SUM ? sum.result() : top; }
};

/* A thread's walk over its slices. All threads of a block take as many turns. */
struct gs_slice {
    const gs_box &box;
    int lane, lane_bits; /* the bits of a thread's number that say which lane it is */
    int64_t chunk, first_of_block, first, number;

    GS_METHOD gs_slice(const gs_box &given) : box(given) {
        int lanes = box.lanes, in_block = GS_THREADS / lanes, thread = gs_thread();
        lane = box.is_across ? thread / in_block : thread % lanes;
        lane_bits = box.is_across ? GS_THREADS - in_block : lanes - 1;
        chunk = gs_block() / box.groups;
        first_of_block = (gs_block() - chunk * box.groups) * in_block;
        number = first = first_of_block + (box.is_across ? thread % in_block : thread / lanes);
    }
    GS_METHOD bool has_turn() const { return first_of_block + (number - first) < box.slices; }
    GS_METHOD void advance() { number += box.groups * (GS_THREADS / (int)box.lanes); }
    GS_METHOD bool is_there() const { return number < box.slices; }
    GS_METHOD bool needs(uint64_t serves) const { return serves & box.wanted; }
    GS_METHOD bool stops_after(int pass) const { return box.pass == pass; }

    GS_METHOD int64_t start(const gs_operand &of) const {
        if (of.is_summed) return first * of.strides[0];
        return gs_offset(box.extents, of.strides, 0, box.slice_rank, number);
    }

    /* Values for each slice */

    GS_METHOD V read(const gs_operand &from) const {
        return is_there() ? gs_element<T>(from.data + start(from), from.dtype) : 0;
    }
    GS_METHOD void write(const gs_operand &to, V x) const {
        if (is_there() && lane == 0 && chunk == 0) gs_set_element(to.data + start(to), to.dtype, x.x);
    }

    /* Values for each element */

    GS_METHOD gs_place first_place(int pass) const {
        bool sweeps = is_there() && (box.pass < 0 || box.pass == pass);
        return {sweeps ? chunk * box.lanes + lane : box.packs};
    }
    GS_METHOD bool locate(gs_place &at) const {
        if (at.pack >= box.packs) return false;
        at.row = box.packs == box.packs_in_row ? 0 : at.pack / box.packs_in_row;
        at.column = (at.pack - at.row * box.packs_in_row) * GS_PACK;
        int64_t left = box.extents[box.rank - 1] - at.column;
        at.count = left < GS_PACK ? left : GS_PACK;
        return true;
    }
    GS_METHOD int64_t offset(const gs_operand &of, int64_t start, gs_place at) const {
        if (at.row) start += gs_offset(box.extents, of.strides, box.slice_rank, box.rank - 1, at.row);
        return start + at.column * of.strides[box.rank - 1];
    }

    GS_METHOD gs_pack read(const gs_operand &from, int64_t start, gs_place at) const {
        const char *first = from.data + offset(from, start, at);
        const int64_t stride = from.strides[box.rank - 1];
        const int dtype = from.dtype;
        gs_pack pack;
        if (dtype == GS_VARIANT_DTYPE && gs_is_packed<T>(first, stride, at.count)) {
            pack.wide = *(const gs_four<T> *)first;
        } else if (gs_is_half(dtype) && gs_is_packed<uint16_t>(first, stride, at.count)) {
            pack.halves = *(const gs_four<uint16_t> *)first, pack.half_dtype = dtype;
        } else {
            GS_FOR_PACK(k) {
                const char *item = first + (k < at.count ? k : at.count - 1) * stride;
                pack.wide.items[k] = dtype == GS_VARIANT_DTYPE ? *(const T *)item : gs_element<T>(item, dtype);
            }
        }
        return pack;
    }

    /* 32 bits of each integer, from bit `shift` up. */
    GS_METHOD gs_pack read_words(const gs_operand &from, int64_t start, gs_place at, int shift) const {
        gs_pack pack;
        GS_FOR_PACK(k) {
            int64_t whole = offset(from, start, at) + (k < at.count ? k : 0) * from.strides[box.rank - 1];
            if (from.dtype != GS_POSITION) whole = gs_element<int64_t>(from.data + whole, from.dtype);
            pack.wide.items[k] = ((V)gs_bits((uint32_t)(whole >> shift))).x;
        }
        return pack;
    }

    GS_METHOD void write(const gs_operand &to, int64_t start, gs_place at, gs_four<T> x) const {
        char *first = to.data + offset(to, start, at);
        const int64_t stride = to.strides[box.rank - 1];
        const int dtype = to.dtype;
        if (dtype == GS_VARIANT_DTYPE && gs_is_packed<T>(first, stride, at.count)) {
            *(gs_four<T> *)first = x;
        } else if (gs_is_half(dtype) && gs_is_packed<uint16_t>(first, stride, at.count)) {
            gs_four<uint16_t> halves;
            GS_FOR_PACK(k)
                halves.items[k] = dtype == GS_BFLOAT16_DATA ? gs_to_bfloat16(x.items[k])
                                                            : gs_narrow_to_float16(x.items[k]);
            *(gs_four<uint16_t> *)first = halves;
        } else if (dtype != GS_ABSENT) {
            GS_FOR_PACK(k) if (k < at.count) gs_set_element(first + k * stride, dtype, x.items[k]);
        }
    }

    GS_METHOD void write_gradient(const gs_operand &to, int64_t start, gs_place at, gs_four<T> x) const {
        if (to.is_summed && number != first) {
            const T *earlier = (const T *)(to.data + offset(to, start, at));
            GS_FOR_PACK(k) if (k < at.count) x.items[k] += earlier[k];
        }
        write(to, start, at, x);
    }

    /* Totals */

    template <gs_combine combine> GS_METHOD V of_all_lanes(V x) const {
        for (int distance = 1; distance < GS_WARP; distance *= 2)
            if (lane_bits & distance) x = gs_total<combine>::combined(x, gs_exchange(~0u, x.x, distance));
        const int warp_bits = lane_bits & -GS_WARP;
        if (!warp_bits) return x;
        T *of_thread = (T *)gs_shared;
        of_thread[gs_thread()] = x.x;
        gs_barrier();
        const T *own = of_thread + (gs_thread() & ~lane_bits);
        x = own[0];
        for (int step = warp_bits & -warp_bits, other = step; other <= warp_bits; other += step)
            x = gs_total<combine>::combined(x, own[other]);
        gs_barrier();
        return x;
    }

    /* That of the slice, in every lane. `which` counts the kernel's totals. */
    template <gs_combine combine> GS_METHOD V merged(gs_total<combine> total, int pass, int which) const {
        T *partials = box.partials + (which * box.slices + number) * box.chunks;
        if (box.pass > pass && is_there())
            for (int64_t k = lane; k < box.chunks; k += box.lanes) total.add(true, partials[k]);
        V x = of_all_lanes<combine>(total.result());
        if (box.pass == pass && is_there() && lane == 0) partials[chunk] = x.x;
        return x;
    }
};

#define GS_FOR_SLICES(slice) for (gs_slice slice(launch.box); slice.has_turn(); slice.advance())
#define GS_FOR_PLACES(at, slice, pass)                                                             \
    for (gs_place at = slice.first_place(pass); slice.locate(at); at.pack += launch.box.chunks * launch.box.lanes)

/* A kernel that sums the gradient of a broadcast tensor. */
#define GS_DEFINE_SUM(name)                                                                        \
    GS_KERNEL(name, gs_launch<2, 0>) {                                                             \
        GS_FOR_SLICES(slice) {                                                                     \
            const int64_t start = slice.start(launch.operands[0]);                                 \
            gs_total<GS_SUM> total;                                                                \
            GS_FOR_PLACES(at, slice, 0) {                                                          \
                const gs_pack terms = slice.read(launch.operands[0], start, at);                   \
                GS_FOR_PACK(k) total.add(k < at.count, terms[k]);                                  \
            }                                                                                      \
            const V sum = slice.merged(total, 0, 0);                                               \
            if (!slice.stops_after(0)) slice.write(launch.operands[1], sum);                       \
        }                                                                                          \
    }

#endif
