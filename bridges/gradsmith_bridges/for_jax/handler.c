/* The XLA FFI handlers. That of every kernel translates; the runtime checks and runs the call. */
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "c_api.h"
#include "dense.h"
#include "gpu.h"

static XLA_FFI_Handler handle, check, handle_gpu;

/* xla.py takes the handlers, and sets the runners. */
static struct {
    XLA_FFI_Handler *handle, *check, *handle_gpu;
    gs_dense_runner *run_dense;
    gs_gpu_runner *run_gpu;
} handler = {handle, check, handle_gpu, NULL, NULL};

const void *gs_kernel_table(void) { return &handler; }

static XLA_FFI_Error *refuse(const XLA_FFI_CallFrame *frame, const char *message) {
    XLA_FFI_Error_Create_Args args = {.struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE,
                                      .message = message,
                                      .errc = XLA_FFI_Error_Code_INVALID_ARGUMENT};
    return frame->api->XLA_FFI_Error_Create(&args);
}

static int dtype_of(XLA_FFI_DataType dtype) {
    switch (dtype) {
    case XLA_FFI_DataType_PRED: return GS_BOOL_DATA;
    case XLA_FFI_DataType_S32: return GS_INT32_DATA;
    case XLA_FFI_DataType_S64: return GS_INT64_DATA;
    case XLA_FFI_DataType_F16: return GS_FLOAT16_DATA;
    case XLA_FFI_DataType_BF16: return GS_BFLOAT16_DATA;
    case XLA_FFI_DataType_F32: return GS_FLOAT32_DATA;
    case XLA_FFI_DataType_F64: return GS_FLOAT64_DATA;
    default: return -1;
    }
}

/* Refuses with the text of the last attribute. */
static XLA_FFI_Error *refuse_as_told(const XLA_FFI_CallFrame *frame) {
    int64_t last = frame->attrs.size - 1;
    if (last < 0 || frame->attrs.types[last] != XLA_FFI_AttrType_STRING)
        return refuse(frame, "gradsmith: expected a message as the last attribute");
    const XLA_FFI_ByteSpan *text = frame->attrs.attrs[last];
    char message[text->len + 1];
    memcpy(message, text->ptr, text->len);
    message[text->len] = 0;
    return refuse(frame, message);
}

/* XLA's first call only asks for the version. */
static bool answers_query(XLA_FFI_CallFrame *frame, XLA_FFI_Handler_Traits traits) {
    __auto_type extension = frame->extension_start; /* jaxlibs name its type differently */
    if (!extension || extension->type != XLA_FFI_Extension_Metadata) return false;
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)extension)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                  XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = traits;
    return true;
}

static int64_t items_of(const XLA_FFI_Buffer *buffer) {
    int64_t items = 1;
    for (int64_t axis = 0; axis < buffer->rank; axis++) items *= buffer->dims[axis];
    return items;
}

/* Passes on an array of flags, and refuses if one is set. */
static XLA_FFI_Error *check(XLA_FFI_CallFrame *frame) {
    if (answers_query(frame, 0)) return NULL;
    const XLA_FFI_Buffer *flags = frame->args.size == 1 ? frame->args.args[0] : NULL;
    const XLA_FFI_Buffer *copy = frame->rets.size == 1 ? frame->rets.rets[0] : NULL;
    if (!flags || !copy || items_of(flags) != items_of(copy))
        return refuse(frame, "gradsmith: expected one array of flags, and a result like it");
    if (!items_of(flags)) return NULL;
    if (memchr(flags->data, 1, items_of(flags))) return refuse_as_told(frame);
    memset(copy->data, 0, items_of(copy));
    return NULL;
}

/* Stores int64 values as int32, and says whether they all fit. */
static bool narrow(const XLA_FFI_Buffer *to, const int64_t *from) {
    bool fits = true;
    for (int64_t k = 0, items = items_of(to); k < items; k++)
        fits &= (((int32_t *)to->data)[k] = (int32_t)from[k]) == from[k];
    return fits;
}

/* Runs a kernel whose int32 results stand for int64 ones. */
static XLA_FFI_Error *run_narrowed(XLA_FFI_CallFrame *frame, const XLA_FFI_Array *call,
                                   gs_dense *arrays) {
    int inputs = (int)frame->args.size, results = (int)frame->rets.size;
    int64_t *wide[results + 1];
    const char *problem = NULL;
    for (int k = 0; k < results; k++) {
        gs_dense *array = &arrays[inputs + k];
        wide[k] = NULL;
        if (array->dtype != GS_INT32_DATA) continue;
        wide[k] = malloc((items_of(frame->rets.rets[k]) + 1) * sizeof(int64_t));
        if (!wide[k]) problem = "gradsmith: out of memory";
        array->data = (void *)wide[k];
        array->dtype = GS_INT64_DATA;
    }
    if (!problem) problem = handler.run_dense(call->data, call->size, arrays, inputs + results);
    bool fits = true;
    for (int k = 0; k < results; k++) {
        if (wide[k] && !problem) fits &= narrow(frame->rets.rets[k], wide[k]);
        free(wide[k]);
    }
    return problem ? refuse(frame, problem) : fits ? NULL : refuse_as_told(frame);
}

static const char no_words[] = "gradsmith: expected an array of int64 as the first attribute";

static const XLA_FFI_Array *words_of(const XLA_FFI_CallFrame *frame) {
    if (frame->attrs.size < 1 || frame->attrs.types[0] != XLA_FFI_AttrType_ARRAY) return NULL;
    const XLA_FFI_Array *words = frame->attrs.attrs[0];
    return words->dtype == XLA_FFI_DataType_S64 ? words : NULL;
}

/* Its attributes are the words of the call and, if results are narrowed, the error for that. */
static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame) {
    if (answers_query(frame, 0)) return NULL;
    const XLA_FFI_Array *call = words_of(frame);
    if (!call) return refuse(frame, no_words);
    int inputs = (int)frame->args.size, count = inputs + (int)frame->rets.size;
    gs_dense arrays[count + 1];
    for (int k = 0; k < count; k++) {
        const XLA_FFI_Buffer *buffer = k < inputs ? frame->args.args[k] : frame->rets.rets[k - inputs];
        if (dtype_of(buffer->dtype) < 0)
            return refuse(frame, "gradsmith: arrays must be bool, int32, int64 or floats");
        arrays[k] = (gs_dense){buffer->data, dtype_of(buffer->dtype), (int)buffer->rank, buffer->dims};
    }
    if (frame->attrs.size > 1) return run_narrowed(frame, call, arrays);
    const char *problem = handler.run_dense(call->data, call->size, arrays, count);
    return problem ? refuse(frame, problem) : NULL;
}

/* It only puts kernels on XLA's stream, so XLA may capture it in a graph. The last result is scratch. */
static XLA_FFI_Error *handle_gpu(XLA_FFI_CallFrame *frame) {
    if (answers_query(frame, XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE)) return NULL;
    const XLA_FFI_Array *call = words_of(frame);
    if (!call) return refuse(frame, no_words);
    XLA_FFI_Stream_Get_Args args = {.struct_size = XLA_FFI_Stream_Get_Args_STRUCT_SIZE, .ctx = frame->ctx};
    XLA_FFI_Error *error = frame->api->XLA_FFI_Stream_Get(&args);
    if (error) return error;
    int inputs = (int)frame->args.size, count = inputs + (int)frame->rets.size;
    char *buffers[count + 1];
    for (int k = 0; k < count; k++)
        buffers[k] = ((XLA_FFI_Buffer *)(k < inputs ? frame->args.args[k] : frame->rets.rets[k - inputs]))->data;
    const char *problem = handler.run_gpu(call->data, call->size, buffers, count, args.stream);
    return problem ? refuse(frame, problem) : NULL;
}
