/* The XLA FFI handler of every kernel. It only translates; the runtime checks and runs the call. */
#include <stddef.h>

#include "c_api.h"
#include "dense.h"

static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame);

/* xla.py takes the first, and sets the second. */
static struct {
    XLA_FFI_Handler *handle;
    gs_dense_runner *run_dense;
} handler = {handle, NULL};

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
    case XLA_FFI_DataType_F32: return GS_FLOAT32_DATA;
    case XLA_FFI_DataType_F64: return GS_FLOAT64_DATA;
    default: return -1;
    }
}

static XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame) {
    __auto_type extension = frame->extension_start; /* jaxlibs name its type differently */
    if (extension && extension->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)extension)->metadata;
        metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                      XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    const XLA_FFI_Array *call =
        frame->attrs.size == 1 && frame->attrs.types[0] == XLA_FFI_AttrType_ARRAY
            ? frame->attrs.attrs[0]
            : NULL;
    if (!call || call->dtype != XLA_FFI_DataType_S64)
        return refuse(frame, "gradsmith: expected one attribute, an array of int64");
    int inputs = (int)frame->args.size, count = inputs + (int)frame->rets.size;
    gs_dense arrays[count + 1];
    for (int k = 0; k < count; k++) {
        const XLA_FFI_Buffer *buffer = k < inputs ? frame->args.args[k] : frame->rets.rets[k - inputs];
        if (dtype_of(buffer->dtype) < 0)
            return refuse(frame, "gradsmith: arrays must be bool, int32, int64, float32 or float64");
        arrays[k] = (gs_dense){buffer->data, dtype_of(buffer->dtype), (int)buffer->rank, buffer->dims};
    }
    const char *problem = handler.run_dense(call->data, call->size, arrays, count);
    return problem ? refuse(frame, problem) : NULL;
}
