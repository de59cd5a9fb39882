/* Lets XLA's CPU call the handler of CUDA kernels, by giving it a stream. */
#include "xla/ffi/api/c_api.h"

XLA_FFI_Handler *handle_gpu;
void *stream;

static XLA_FFI_Error *give_stream(XLA_FFI_Stream_Get_Args *args) {
    args->stream = stream;
    return 0;
}

XLA_FFI_Error *handle(XLA_FFI_CallFrame *frame) {
    XLA_FFI_Api api = *frame->api;
    XLA_FFI_CallFrame own = *frame;
    api.XLA_FFI_Stream_Get = give_stream;
    own.api = &api;
    return handle_gpu(&own);
}
