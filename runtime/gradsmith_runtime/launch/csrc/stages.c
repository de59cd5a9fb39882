/* Cuts an indexed kernel into tasks, in one of two ways. With many slices, a task runs every stage
 * on a run of them. With few, the slices take turns, and a task is some parts of one stage.
 * The choice depends on shapes and attributes alone, so every thread count gives the same bits. */
#include "stages.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "blocks.h"
#include "buffer_pool.h"
#include "sums.h"
#include "threads.h"

#define MOST_CORES 64
#define MAX_TASKS 256
#define ENOUGH_TASKS 8
#define MOST_GATHERING_TASKS 32
#define CYCLES_PER_TASK 12000
/* What it costs to start the threads on a stage, and to wait for the last. */
#define CYCLES_PER_BARRIER 10000
#define CYCLES_PER_CALL 10
/* Ctrl-C is seen between parts, so none should take longer than this. */
#define MOST_CYCLES_PER_PART 2e7
/* Short slices look for a reason to stop only once in this many. */
#define SLICES_PER_LOOK 32
/* Each copy of a sum must serve this many cycles for each of its cells. */
#define CYCLES_PER_PRIVATE_CELL 16
/* The cells of all copies, unless there are only a few. */
#define MOST_PRIVATE_CELLS (4 << 20)
#define FEW_COPIES 4

/* A stage that this launch needs. */
typedef struct {
    void (*run)(gs_frame *, int64_t part, int64_t parts);
    gs_effort effort;
    int64_t bands; /* 0 unless it is banded; the effort is then that of one band */
    int64_t parts;
    bool is_long;
} cut_stage;

/* An array of halves. The stages see one slice of it at a time, in the kernel's dtype. */
typedef struct {
    int slot;
    int64_t slice_size;
} half_array;

typedef struct {
    const gs_job *job;
    const gs_operand *operands;
    cut_stage *stages;
    int stage_count, sum_count, half_count;
    gs_sum *sums;
    half_array *halves;
    /* A task has a pointer for each slot, each stored array, the cells of each sum, and each half. */
    int pointer_count, first_cells, first_half;
    int64_t *own_bytes; /* for each pointer: the size of the task's own array, or -1 */

    /* The walk over the slices, from the slowest axis to the fastest. */
    int axes[GS_MAX_DIMS];
    int64_t extents[GS_MAX_DIMS];
    int64_t *strides; /* for each of those axes, one for each pointer */
    /* Slices of different groups add to different elements of every sum. A task has a run of whole
     * groups or, if there are several copies of the sums, a run of slices within one group. */
    int64_t groups, group_size, copies;
    int tasks;
    bool is_gathered;   /* the axes of the groups come last in the walk, and not first */
    bool shares_stages; /* the one task hands the parts of each stage to the threads */

    gs_report report;
} schedule;

typedef struct {
    gs_workspace workspace;
    schedule *schedule;
    int task;
} worker;

/* Running */

/* A task goes on after a later one has failed, since it may yet find the first fault. */
static bool must_stop(const worker *w) {
    return gs_must_stop(w->schedule->job->watch) ||
           atomic_load_explicit(&w->schedule->report.first_failed, memory_order_relaxed) < w->task;
}

static void open_worker(worker *w, schedule *s, int task, char *const *pointers, gs_scratch *scratch) {
    gs_open_workspace(&w->workspace, s->job, s->job->attributes, pointers, scratch);
    w->schedule = s, w->task = task;
}

static void close_worker(worker *w) { gs_close_workspace(&w->workspace, w->task, &w->schedule->report); }

static bool is_sound(const schedule *s) {
    return s->report.first_failed == INT_MAX && !gs_is_stopped(s->job->watch);
}

/* Where the `k`-th of `count` even shares of `total` starts. */
static int64_t share_start(int64_t total, int64_t k, int64_t count) {
    return total / count * k + (int64_t)((__int128)(total % count) * k / count);
}

static inline bool run_parts(worker *w, const cut_stage *stage, int64_t start, int64_t end) {
    for (int64_t part = start; part < end; part++) {
        if (stage->is_long && must_stop(w)) return false;
        stage->run(&w->workspace.frame, part, stage->parts);
        if (w->workspace.has_failed) return false;
    }
    return true;
}

typedef struct {
    schedule *schedule;
    const cut_stage *stage;
    const gs_frame *frame;
    int tasks;
} shared_stage;

static void run_share(void *context, int task) {
    const shared_stage *shared = context;
    int64_t parts = shared->stage->parts;
    gs_scratch scratch[gs_scratch_count(shared->schedule->job->kernel)];
    worker w;
    open_worker(&w, shared->schedule, task, shared->frame->arrays, scratch);
    w.workspace.frame.band = shared->frame->band;
    run_parts(&w, shared->stage, share_start(parts, task, shared->tasks),
              share_start(parts, task + 1, shared->tasks));
    close_worker(&w);
}

static int tasks_for(double work) {
    double small_tasks = work / CYCLES_PER_TASK;
    /* Each task starts cold, so only work that is long anyway gets more than enough of them. */
    double tasks = small_tasks < ENOUGH_TASKS ? small_tasks : ENOUGH_TASKS + small_tasks / 16;
    /* An even number divides evenly among the usual core counts. */
    return tasks >= MAX_TASKS ? MAX_TASKS : tasks >= 2 ? (int)tasks & ~1 : 1;
}

static bool share_stage(worker *w, const cut_stage *stage) {
    shared_stage shared = {w->schedule, stage, &w->workspace.frame,
                           (int)gs_min(stage->parts, tasks_for(stage->effort.work))};
    if (shared.tasks == 1) return run_parts(w, stage, 0, stage->parts);
    gs_parallel(run_share, &shared, shared.tasks, w->schedule->job->watch);
    return is_sound(w->schedule);
}

/* Follows the stages of a kernel that has sums. */
static void add_to_sums(gs_frame *frame, int64_t part, int64_t parts) {
    const schedule *s = ((worker *)frame)->schedule;
    for (int k = 0; k < s->sum_count; k++) {
        const gs_sum *sum = &s->sums[k];
        int64_t start = 0, end = sum->slice_size;
        if (parts > 1) start = share_start(end, part, parts), end = share_start(end, part + 1, parts);
        gs_add_slice(sum, frame->arrays[s->first_cells + k], frame->arrays[sum->slot], start, end);
    }
}

static void convert_halves(gs_frame *frame, int64_t part, int64_t parts, bool are_inputs) {
    const schedule *s = ((worker *)frame)->schedule;
    const gs_kernel *kernel = s->job->kernel;
    for (int k = 0; k < s->half_count; k++) {
        int slot = s->halves[k].slot;
        if ((slot < kernel->input_count) != are_inputs) continue;
        gs_dtype dtype = gs_slot_dtype(&kernel->slots[slot], kernel->dtype);
        int64_t size = s->halves[k].slice_size, start = share_start(size, part, parts);
        int64_t item = gs_item_bytes(dtype), count = share_start(size, part + 1, parts) - start;
        gs_block half = {frame->arrays[s->first_half + k] + 2 * start, 0, 2, s->operands[slot].dtype};
        gs_block wide = {frame->arrays[slot] + item * start, 0, item, dtype};
        gs_copy_block(are_inputs ? wide : half, are_inputs ? half : wide, 1, count);
    }
}

/* The first stage and the last of a kernel that has halves. */
static void widen(gs_frame *frame, int64_t part, int64_t parts) { convert_halves(frame, part, parts, true); }
static void narrow(gs_frame *frame, int64_t part, int64_t parts) { convert_halves(frame, part, parts, false); }

/* Pointers may be NULL, with a stride of 0. */
static inline void move(char **restrict pointers, const int64_t *restrict strides, int count,
                        int64_t distance) {
    for (int k = 0; k < count; k++) pointers[k] = (char *)((intptr_t)pointers[k] + distance * strides[k]);
}

static inline bool run_slice(worker *w) {
    const schedule *s = w->schedule;
    const cut_stage *end = s->stages + s->stage_count, *first_banded = NULL;
    int64_t *band = &w->workspace.frame.band;
    for (const cut_stage *stage = s->stages; stage < end;) {
        if (!(s->shares_stages ? share_stage(w, stage) : run_parts(w, stage, 0, stage->parts))) return false;
        if (stage->bands && !first_banded) first_banded = stage;
        bool ends_band = stage->bands && (stage + 1 == end || !stage[1].bands);
        if (ends_band && ++*band == stage->bands) *band = 0;
        if (ends_band && must_stop(w)) return false;
        stage = ends_band && *band ? first_banded : stage + 1;
    }
    return true;
}

/* Leaves the pointers at the first slice of all, unless it fails. */
static bool run_slices(worker *w, char **pointers, int64_t first, int64_t count) {
    const schedule *s = w->schedule;
    int n = s->pointer_count, last = s->job->ndim - 1;
    int64_t place[GS_MAX_DIMS];
    for (int axis = last; axis >= 0; first /= s->extents[axis--])
        move(pointers, s->strides + axis * n, n, place[axis] = first % s->extents[axis]);
    for (int64_t done = 1;; done++) {
        if (!run_slice(w)) return false;
        if (done == count) break;
        if (done % SLICES_PER_LOOK == 0 && must_stop(w)) return false;
        int axis = last;
        for (; ++place[axis] == s->extents[axis]; place[axis--] = 0)
            move(pointers, s->strides + axis * n, n, 1 - s->extents[axis]);
        move(pointers, s->strides + axis * n, n, 1);
    }
    for (int axis = last; axis >= 0; axis--) move(pointers, s->strides + axis * n, n, -place[axis]);
    return !must_stop(w);
}

static void run_task(void *context, int task) {
    schedule *s = context;
    const gs_kernel *kernel = s->job->kernel;
    int64_t copy = task % s->copies, run = task / s->copies, runs = s->tasks / s->copies;
    int64_t group = share_start(s->groups, run, runs);
    int64_t groups = share_start(s->groups, run + 1, runs) - group;
    int64_t count = s->is_gathered ? s->group_size : groups * s->group_size;
    int64_t start = share_start(count, copy, s->copies), end = share_start(count, copy + 1, s->copies);

    char *pointers[s->pointer_count];
    gs_scratch scratch[gs_scratch_count(kernel)];
    worker w;
    open_worker(&w, s, task, pointers, scratch);
    for (int k = 0; k < s->first_cells; k++) {
        pointers[k] = k < kernel->slot_count ? s->operands[k].data : NULL;
        if (s->own_bytes[k] >= 0 && !(pointers[k] = gs_take_buffer(s->own_bytes[k])))
            w.workspace.has_failed = true;
    }
    for (int k = 0; k < s->sum_count; k++)
        pointers[s->first_cells + k] = s->sums[k].cells + copy * s->sums[k].copy_bytes;
    for (int k = 0; k < s->half_count; k++) pointers[s->first_half + k] = s->operands[s->halves[k].slot].data;
    bool goes_on = !w.workspace.has_failed && !must_stop(&w);
    if (goes_on && !s->is_gathered) run_slices(&w, pointers, group * s->group_size + start, end - start);
    for (int64_t member = start; goes_on && s->is_gathered && member < end; member++)
        goes_on = run_slices(&w, pointers, member * s->groups + group, groups);
    for (int k = s->first_cells - 1; k >= 0; k--)
        if (s->own_bytes[k] >= 0 && pointers[k]) gs_give_buffer(pointers[k]);
    close_worker(&w);
}

/* Scheduling */

static void cut_into_parts(cut_stage *stage, bool is_shared) {
    gs_effort effort = stage->effort;
    double short_parts = effort.work / MOST_CYCLES_PER_PART;
    int64_t parts = short_parts < INT_MAX ? (int64_t)short_parts + 1 : INT_MAX;
    if (is_shared) parts = gs_max(parts, tasks_for(effort.work));
    stage->parts = gs_max(effort.least_parts, gs_min(parts, effort.most_parts));
    stage->is_long = effort.work > CYCLES_PER_TASK;
}

static bool run_check_once(schedule *s, cut_stage check) {
    char *no_arrays[s->pointer_count];
    gs_scratch scratch[gs_scratch_count(s->job->kernel)];
    worker w;
    memset(no_arrays, 0, sizeof no_arrays);
    cut_into_parts(&check, true);
    open_worker(&w, s, 0, no_arrays, scratch);
    share_stage(&w, &check);
    close_worker(&w);
    return is_sound(s);
}

/* Lists the stages and the stored arrays that each slice needs, and runs the other checks. */
static bool list_stages(schedule *s, bool runs_checks) {
    const gs_program *program = s->job->kernel->program;
    gs_effort efforts[program->stage_count + 1];
    int64_t *stored_bytes = s->own_bytes + s->job->kernel->slot_count;
    program->plan(s->job->attributes, stored_bytes, efforts);
    int64_t halves = 0;
    for (int k = 0; k < s->half_count; k++) halves += s->halves[k].slice_size;
    gs_effort converting = {halves / 8.0, 1, halves};
    if (halves) s->stages[s->stage_count++] = (cut_stage){widen, converting};
    for (int k = 0; k < program->stage_count; k++) {
        const gs_stage *stage = &program->stages[k];
        cut_stage cut = {stage->run, efforts[k]};
        if (stage->is_banded) cut.effort.work /= cut.bands = program->band_count(s->job->attributes);
        if (!gs_is_needed(s->job, stage->serves) || (stage->is_check && !runs_checks)) continue;
        if (!stage->is_check || !stage->reads_no_array)
            s->stages[s->stage_count++] = cut;
        else if (!run_check_once(s, cut))
            return false;
    }
    for (int k = 0; k < program->stored_count; k++)
        if (!gs_is_needed(s->job, program->stored_serves[k]))
            stored_bytes[k] = -1;
        else if (stored_bytes[k] < 0)
            return false;
    int64_t added = 0;
    for (int k = 0; k < s->sum_count; k++) added += s->sums[k].slice_size;
    if (added) s->stages[s->stage_count++] = (cut_stage){add_to_sums, {added / 2.0, 1, added}};
    if (halves) s->stages[s->stage_count++] = (cut_stage){narrow, converting};
    return true;
}

static bool is_summed_along(const schedule *s, int axis, const int64_t *extents) {
    for (int k = 0; k < s->sum_count; k++)
        if (extents[axis] > 1 && !s->operands[s->sums[k].slot].strides[axis]) return true;
    return false;
}

/* The leading axes along which nothing is summed number the groups. With `gathers`, all such axes
 * do. They are then put last, so that a task still reads runs of slices that lie side by side. */
static void order_axes(schedule *s, const int64_t *extents, bool gathers) {
    int ndim = s->job->ndim, placed = 0, others[GS_MAX_DIMS], other_count = 0;
    for (int axis = 0; axis < ndim; axis++)
        if (is_summed_along(s, axis, extents) || (other_count && !gathers))
            others[other_count++] = axis;
        else
            s->axes[placed++] = axis;
    s->is_gathered = gathers && placed && other_count;
    if (s->is_gathered) memmove(s->axes + other_count, s->axes, placed * sizeof *s->axes);
    for (int k = 0; k < other_count; k++) s->axes[(s->is_gathered ? 0 : placed) + k] = others[k];
    for (int k = 0; k < ndim; k++) s->extents[k] = extents[s->axes[k]];
    s->groups = gs_volume(placed, s->extents + (s->is_gathered ? other_count : 0));
    s->group_size = gs_volume(ndim, s->extents) / s->groups;
}

static int64_t affordable_copies(const schedule *s, double work) {
    int64_t cells = 1;
    for (int k = 0; k < s->sum_count; k++) cells += s->sums[k].size;
    int64_t most = gs_max(FEW_COPIES, MOST_PRIVATE_CELLS / cells);
    double earned = work / CYCLES_PER_PRIVATE_CELL / cells;
    return gs_max(1, (earned < most ? (int64_t)earned : most) & ~1);
}

static void choose_tasks(schedule *s, const int64_t *extents) {
    /* For one slice: on one core, and with each stage shared among all cores. */
    double alone = 0, shared = 0;
    for (cut_stage *stage = s->stages; stage < s->stages + s->stage_count; stage++) {
        double work = stage->effort.work + CYCLES_PER_CALL;
        int64_t cores = gs_min(MOST_CORES, gs_min(tasks_for(work), stage->effort.most_parts));
        alone += work * gs_max(1, stage->bands);
        shared += (cores > 1 ? work / cores + CYCLES_PER_BARRIER : work) * gs_max(1, stage->bands);
    }
    double work = alone * gs_volume(s->job->ndim, extents);
    int64_t wanted = tasks_for(work), affordable = affordable_copies(s, work);
    order_axes(s, extents, false);
    if (s->groups * affordable < wanted) order_axes(s, extents, true);
    if (s->is_gathered) wanted = gs_min(wanted, MOST_GATHERING_TASKS);
    int64_t runs = gs_min(s->groups, wanted);
    s->copies = gs_min(gs_min(affordable, s->group_size), wanted / runs);
    s->tasks = (int)(runs * s->copies);
    /* Whole slices stay in one core's cache, so enough of them beat twice as many parts. */
    s->shares_stages = alone > shared * s->tasks * (s->tasks < ENOUGH_TASKS ? 1 : 2);
    if (s->shares_stages) s->tasks = s->copies = 1;
    for (int k = 0; k < s->stage_count; k++) cut_into_parts(&s->stages[k], s->shares_stages);
}

static void set_strides(schedule *s) {
    for (int place = 0; place < s->job->ndim; place++) {
        int64_t *strides = s->strides + place * s->pointer_count;
        for (int k = 0; k < s->first_cells; k++)
            strides[k] = k < s->job->kernel->slot_count ? s->operands[k].strides[s->axes[place]] : 0;
        for (int k = 0; k < s->sum_count; k++) {
            const gs_sum *sum = &s->sums[k];
            strides[s->first_cells + k] = strides[sum->slot] * (sum->cell_dtype == sum->dtype ? 1 : 2);
            strides[sum->slot] = 0;
        }
        for (int k = 0; k < s->half_count; k++) {
            strides[s->first_half + k] = strides[s->halves[k].slot];
            strides[s->halves[k].slot] = 0;
        }
    }
}

static bool run_schedule(schedule *s, const int64_t *extents) {
    gs_watch *watch = s->job->watch;
    choose_tasks(s, extents);
    int64_t slices = s->groups * s->group_size, longest_run = (s->group_size - 1) / s->copies + 1;
    bool succeeds = true;
    for (gs_sum *sum = s->sums; succeeds && sum < s->sums + s->sum_count; sum++) {
        int64_t terms = slices / (sum->size / sum->slice_size);
        succeeds = gs_open_sum(sum, s->copies, gs_min(terms, longest_run), watch);
    }
    if (succeeds) {
        set_strides(s);
        gs_parallel(run_task, s, s->tasks, watch);
    }
    succeeds &= is_sound(s);
    for (int k = 0; k < s->sum_count; k++) gs_close_sum(&s->sums[k], succeeds, watch);
    return succeeds && is_sound(s);
}

/* Operands */

/* Negative if it is too large. */
static int64_t slice_bytes(const gs_kernel *kernel, const gs_slot *slot, const int64_t *lengths) {
    int64_t bytes = gs_item_bytes(gs_slot_dtype(slot, kernel->dtype));
    bool overflows = false;
    for (int axis = 0; axis < slot->rank; axis++) {
        if (!lengths[slot->core[axis]]) return 0;
        overflows |= __builtin_mul_overflow(bytes, lengths[slot->core[axis]], &bytes);
    }
    return overflows ? -1 : bytes;
}

/* A gradient that is broadcast becomes a sum, and its slot a temporary. */
static void find_sums(schedule *s, const int64_t *extents, const int64_t *lengths) {
    const gs_kernel *kernel = s->job->kernel;
    for (int k = 0; k < kernel->slot_count; k++) {
        const gs_operand *operand = &s->operands[k];
        s->own_bytes[k] = -1;
        if (kernel->slots[k].role != GS_GRADIENT || !operand->data) continue;
        int64_t bytes = slice_bytes(kernel, &kernel->slots[k], lengths), slices = 1;
        for (int axis = 0; axis < s->job->ndim; axis++)
            if (operand->strides[axis]) slices *= extents[axis];
        if (!bytes || slices == gs_volume(s->job->ndim, extents)) continue;
        int64_t size = bytes / gs_item_bytes(operand->dtype);
        s->sums[s->sum_count++] = (gs_sum){k, operand->data, operand->dtype, slices * size, size};
        s->own_bytes[k] = bytes;
    }
}

static void find_halves(schedule *s, const int64_t *lengths) {
    const gs_kernel *kernel = s->job->kernel;
    for (int k = 0; k < kernel->slot_count; k++) {
        if (!s->operands[k].data || !gs_is_half(s->operands[k].dtype)) continue;
        int64_t item = gs_item_bytes(gs_slot_dtype(&kernel->slots[k], kernel->dtype));
        s->own_bytes[k] = slice_bytes(kernel, &kernel->slots[k], lengths);
        s->halves[s->half_count++] = (half_array){k, s->own_bytes[k] / item};
    }
}

/* What absent inputs read. Pages that are never written cost neither time nor memory. */
static _Alignas(64) char few_zeros[1 << 20];

static char *map_zeros(size_t bytes) {
    if (bytes <= sizeof few_zeros) return few_zeros;
    char *zeros = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return zeros == MAP_FAILED ? NULL : zeros;
}

bool gs_run_stages(const gs_job *job, const int64_t *extents, gs_operand *operands,
                   const int64_t *lengths, bool runs_checks, gs_failure *failure) {
    const gs_kernel *kernel = job->kernel;
    int arrays = kernel->slot_count + kernel->program->stored_count;
    cut_stage stages[kernel->program->stage_count + 3];
    gs_sum sums[kernel->result_count + 1];
    half_array halves[kernel->slot_count];
    int64_t own_bytes[arrays], strides[job->ndim * (arrays + kernel->slot_count)];
    schedule s = {job, operands, stages, .sums = sums, .halves = halves, .first_cells = arrays,
                  .own_bytes = own_bytes, .strides = strides, .report = gs_open_report(failure)};
    find_sums(&s, extents, lengths);
    find_halves(&s, lengths);
    s.first_half = arrays + s.sum_count;
    s.pointer_count = s.first_half + s.half_count;
    if (!list_stages(&s, runs_checks)) return false;

    size_t zero_bytes = 0;
    for (int k = 0; k < kernel->input_count; k++) {
        size_t bytes = operands[k].data ? 0 : slice_bytes(kernel, &kernel->slots[k], lengths);
        if (bytes > zero_bytes) zero_bytes = bytes;
    }
    char *zeros = map_zeros(zero_bytes);
    if (!zeros) return false;
    for (int k = 0; k < kernel->input_count; k++)
        if (!operands[k].data) operands[k].data = zeros;
    bool succeeds = run_schedule(&s, extents);
    if (zeros != few_zeros) munmap(zeros, zero_bytes);
    return succeeds;
}

double gs_slice_work(const gs_kernel *kernel, const gs_scalar *attributes) {
    const gs_program *program = kernel->program;
    int64_t stored_bytes[program->stored_count + 1];
    gs_effort efforts[program->stage_count + 1];
    gs_scalar with_one_lane[kernel->attribute_count + 1];
    memcpy(with_one_lane, attributes, kernel->attribute_count * sizeof *attributes);
    with_one_lane[kernel->attribute_count].integer = 1;
    program->plan(with_one_lane, stored_bytes, efforts);
    double work = 0;
    for (int k = 0; k < program->stage_count; k++) work += efforts[k].work + CYCLES_PER_CALL;
    return work;
}
