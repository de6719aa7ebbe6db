/* primlet's C ABI. The typed C++ wrapper is <primlet/primlet.hpp>.
 *
 * Every integer constant is append-only. Structs that start with `size` may grow: set it to their sizeof and zero the
 * fields that you do not use. All other structs are frozen. Handles may be destroyed in any order, and destroying
 * NULL does nothing. */
#ifndef PRIMLET_PRIMLET_H
#define PRIMLET_PRIMLET_H

#include <stddef.h>
#include <stdint.h>

#define PRIMLET_VERSION_MAJOR 0
#define PRIMLET_VERSION_MINOR 1
#define PRIMLET_VERSION_PATCH 0

#define PRIMLET_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef int32_t primlet_status;
enum {
    PRIMLET_SUCCESS = 0,
    PRIMLET_INVALID_ARGUMENT = 1,
    PRIMLET_UNSUPPORTED = 2, /* A valid request that this engine or release cannot run. */
    PRIMLET_OUT_OF_MEMORY = 3,
    PRIMLET_BACKEND_UNAVAILABLE = 4,
    PRIMLET_DEVICE_FAILURE = 5,
    PRIMLET_RUNTIME_ERROR = 6 /* The executor or the operating system failed. */
};

/* Why this thread's last failed call failed. Valid until its next failure; never NULL. */
PRIMLET_API const char* primlet_last_error(void);

/* "MAJOR.MINOR.PATCH" of the library that is loaded. */
PRIMLET_API const char* primlet_version(void);

/* ---- Tensors ---- */

typedef int32_t primlet_type;
enum {
    PRIMLET_UNDEFINED = 0,
    PRIMLET_F32 = 1,
    PRIMLET_F64 = 2,
    PRIMLET_F16 = 3,
    PRIMLET_BF16 = 4,
    PRIMLET_F8_E4M3 = 5, /* E4M3FN */
    PRIMLET_F8_E5M2 = 6,
    PRIMLET_F8_E4M3_FNUZ = 7,
    PRIMLET_F8_E5M2_FNUZ = 8,
    PRIMLET_S8 = 9,
    PRIMLET_U8 = 10,
    PRIMLET_S16 = 11,
    PRIMLET_U16 = 12,
    PRIMLET_S32 = 13,
    PRIMLET_U32 = 14,
    PRIMLET_S64 = 15,
    PRIMLET_U64 = 16,
    PRIMLET_S4 = 17, /* Two values a byte, low nibble first. */
    PRIMLET_U4 = 18,
    PRIMLET_BOOL = 19, /* One byte; any non-zero value is true. */

    /* GGUF's block types. A block holds 32 or 256 elements with their scales. A view's shape and strides still count
     * elements: its blocks run along the axis whose stride is 1, and that size and every other stride are whole blocks.
     */
    PRIMLET_Q8_0 = 20,
    PRIMLET_Q4_0 = 21,
    PRIMLET_Q5_0 = 22,
    PRIMLET_Q4_K = 23,
    PRIMLET_Q5_K = 24,
    PRIMLET_Q6_K = 25,
    PRIMLET_IQ4_NL = 26,
    PRIMLET_MXFP4 = 27
};

/* The width of a type in bits, or 0 if there is no such type. For a block type it is the width of a code. */
PRIMLET_API int32_t primlet_type_bits(primlet_type type);

/* The elements and the bytes in a block, or 0 for a type without blocks. */
PRIMLET_API int32_t primlet_block_elements(primlet_type type);
PRIMLET_API int32_t primlet_block_bytes(primlet_type type);

/* A type's name, such as "bf16", or NULL if there is no such type. */
PRIMLET_API const char* primlet_type_name(primlet_type type);

#define PRIMLET_MAX_RANK 8

/* A dimension that is known only at execute. Not -1, so that a miscalculated size is an error. */
#define PRIMLET_DYNAMIC INT64_MIN

/* The rank of an output that gives only its type and leaves its shape to be inferred. */
#define PRIMLET_INFERRED_RANK (-1)

typedef struct primlet_tensor_desc {
    primlet_type type;
    int32_t rank;
    int64_t dims[PRIMLET_MAX_RANK];
} primlet_tensor_desc;

/* A tensor that the caller owns. `data` points at element [0, ..., 0]. Strides count elements, and may be zero or
 * negative. Inputs are never written. */
typedef struct primlet_view {
    void* data;
    primlet_tensor_desc desc;
    int64_t strides[PRIMLET_MAX_RANK];
} primlet_view;

/* Fills `view` with dense row-major strides. */
PRIMLET_API primlet_status primlet_view_init(primlet_view* view, const void* data, const primlet_tensor_desc* desc);

/* ---- Engines: where primitives run ---- */

typedef struct primlet_engine primlet_engine;

typedef struct primlet_engine_desc {
    size_t size;
    const char* name;    /* "cpu" (also NULL), "cuda:N" or "rocm:N". */
    const char* max_isa; /* Caps a CPU engine, with a name that PRIMLET_MAX_ISA takes, such as "avx2". Or NULL. */
} primlet_engine_desc;

/* A GPU's cores are its multiprocessors or compute units, and its L1 is their shared memory. It has no L3. */
typedef int32_t primlet_property;
enum {
    PRIMLET_PROPERTY_THREADS = 1,  /* A stream's default, after affinity, quota and PRIMLET_NUM_THREADS. */
    PRIMLET_PROPERTY_CORES = 2,    /* Physical cores that the process may use. */
    PRIMLET_PROPERTY_SMT = 3,      /* Hardware threads a core. */
    PRIMLET_PROPERTY_L1_BYTES = 4, /* Data cache of a core. */
    PRIMLET_PROPERTY_L2_BYTES = 5, /* A core's share. */
    PRIMLET_PROPERTY_L3_BYTES = 6, /* Of one group. */
    PRIMLET_PROPERTY_L3_GROUPS = 7,
    PRIMLET_PROPERTY_NUMA_NODES = 8
};

/* `desc` may be NULL, for the CPU. */
PRIMLET_API primlet_status primlet_engine_create(const primlet_engine_desc* desc, primlet_engine** engine);
PRIMLET_API void primlet_engine_destroy(primlet_engine* engine);
PRIMLET_API primlet_status primlet_engine_query(const primlet_engine* engine, primlet_property property,
                                                int64_t* value);

/* The strings live as long as the handle. */
PRIMLET_API const char* primlet_engine_name(const primlet_engine* engine);  /* "cpu" or "cuda:0" */
PRIMLET_API const char* primlet_engine_model(const primlet_engine* engine); /* The maker's name for the processor. */
PRIMLET_API const char* primlet_engine_isa(const primlet_engine* engine);   /* The instruction set in use. */

/* ---- Streams: threads and scratch memory, for one call at a time ---- */

typedef struct primlet_stream primlet_stream;

typedef int32_t primlet_executor;
enum {
    PRIMLET_EXECUTOR_TBB = 0, /* On a GPU, this and the next create a native stream. */
    PRIMLET_EXECUTOR_SERIAL = 1,
    PRIMLET_EXECUTOR_CALLBACK = 2,
    PRIMLET_EXECUTOR_NATIVE = 3 /* A GPU's: the caller's own native stream, which must outlive this one. */
};

#define PRIMLET_MAX_THREADS 4096

typedef void (*primlet_task)(void* task_context, int32_t index);

/* Calls task(task_context, i) once for each i in [0, count), on any threads and in any order, and returns when all
 * calls have returned. `count` never exceeds the stream's thread count. */
typedef void (*primlet_parallel_for)(void* context, int32_t count, primlet_task task, void* task_context);

typedef struct primlet_stream_desc {
    size_t size;
    primlet_executor executor;
    int32_t threads;                   /* 0 for the engine's default. A GPU has no use for it. */
    primlet_parallel_for parallel_for; /* For PRIMLET_EXECUTOR_CALLBACK. */
    void* context;                     /* Passed to parallel_for. */
    void* native; /* For PRIMLET_EXECUTOR_NATIVE: a cudaStream_t or hipStream_t. NULL is the device's default stream. */
} primlet_stream_desc;

/* `desc` may be NULL, for the defaults. */
PRIMLET_API primlet_status primlet_stream_create(const primlet_engine* engine, const primlet_stream_desc* desc,
                                                 primlet_stream** stream);
PRIMLET_API void primlet_stream_destroy(primlet_stream* stream);
PRIMLET_API int32_t primlet_stream_threads(const primlet_stream* stream);

/* The cudaStream_t or hipStream_t on which a GPU stream's work is queued. NULL on a CPU. */
PRIMLET_API void* primlet_stream_native(const primlet_stream* stream);

/* Grows the stream's scratch memory now, so that later calls need not. */
PRIMLET_API primlet_status primlet_stream_reserve_scratch(primlet_stream* stream, size_t bytes);

/* Returns when all work given to the stream is done. On a CPU it already is. A GPU cannot refuse an index or a
 * length that is out of range, so the next wait or copy fails instead. */
PRIMLET_API primlet_status primlet_stream_wait(primlet_stream* stream);

/* ---- Graphs: a GPU's calls, recorded once and then queued as one ---- */

typedef struct primlet_graph primlet_graph;

/* Between these two, which one thread calls, the stream's calls are recorded and not run. `graph` may be NULL, to
 * discard them. */
PRIMLET_API primlet_status primlet_graph_begin(primlet_stream* stream);
PRIMLET_API primlet_status primlet_graph_end(primlet_stream* stream, primlet_graph** graph);
PRIMLET_API void primlet_graph_destroy(primlet_graph* graph);

/* Queues the calls on the stream that recorded them, with the same addresses and shapes. */
PRIMLET_API primlet_status primlet_graph_replay(const primlet_graph* graph);

/* ---- Memory: an optional owner for a dense tensor ---- */

typedef struct primlet_memory primlet_memory;

PRIMLET_API primlet_status primlet_memory_create(const primlet_engine* engine, const primlet_tensor_desc* desc,
                                                 primlet_memory** memory);

/* In the host's memory, where the engine's primitives can reach it too. On a CPU that is any memory. */
PRIMLET_API primlet_status primlet_memory_create_pinned(const primlet_engine* engine, const primlet_tensor_desc* desc,
                                                        primlet_memory** memory);
PRIMLET_API void primlet_memory_destroy(primlet_memory* memory);
PRIMLET_API const primlet_view* primlet_memory_view(const primlet_memory* memory);
PRIMLET_API size_t primlet_memory_size(const primlet_memory* memory);

/* Copies from and to host memory, in stream order, and returns when the copy is done. `bytes` is the memory's size. */
PRIMLET_API primlet_status primlet_memory_write(primlet_memory* memory, primlet_stream* stream, const void* from,
                                                size_t bytes);
PRIMLET_API primlet_status primlet_memory_read(const primlet_memory* memory, primlet_stream* stream, void* to,
                                               size_t bytes);

/* Copies between memories of one type and shape: on one kind of engine, or to or from the CPU. If either is on a GPU,
 * so is the stream, the destination's if both are. */
PRIMLET_API primlet_status primlet_memory_copy(primlet_memory* to, primlet_stream* stream, const primlet_memory* from);

/* ---- Describing an operation ---- */

typedef int32_t primlet_op;
enum {
    PRIMLET_OP_MATMUL = 1,
    PRIMLET_OP_MASKED_SELECT = 2,
    PRIMLET_OP_REDUCTION = 3,
    PRIMLET_OP_SOFTMAX = 4,
    PRIMLET_OP_SOFTMAX_BACKWARD = 5,
    PRIMLET_OP_CAST_TRANSPOSE = 6,
    PRIMLET_OP_REORDER = 7,
    PRIMLET_OP_QUANTIZE = 8,
    PRIMLET_OP_ELTWISE = 9,
    PRIMLET_OP_BINARY = 10,
    PRIMLET_OP_GATED_ACTIVATION = 11,
    PRIMLET_OP_LAYER_NORM = 12,
    PRIMLET_OP_RMS_NORM = 13,
    PRIMLET_OP_GATHER = 14,
    PRIMLET_OP_ROPE = 15,
    PRIMLET_OP_ATTENTION = 16,
    PRIMLET_OP_CONVOLUTION = 17,
    PRIMLET_OP_TRANSPOSED_CONVOLUTION = 18,
    PRIMLET_OP_POOLING = 19,
    PRIMLET_OP_RESAMPLING = 20,
    PRIMLET_OP_GROUP_NORM = 21,
    PRIMLET_OP_TOP_K = 22,
    PRIMLET_OP_GROUPED_MATMUL = 23,
    PRIMLET_OP_EXPERTS = 24,
    PRIMLET_OP_SCATTER = 25
};

/* The role of a tensor in an operation. */
typedef int32_t primlet_slot;
enum {
    PRIMLET_ARG_SRC = 1,
    PRIMLET_ARG_DST = 2,
    PRIMLET_ARG_WEIGHTS = 3,
    PRIMLET_ARG_BIAS = 4,
    PRIMLET_ARG_MASK = 5,
    PRIMLET_ARG_COUNT = 6,
    PRIMLET_ARG_SCRATCH = 7,  /* Optional at execute: a dense 1-D u8 view, used instead of the stream's scratch. */
    PRIMLET_ARG_DIFF_SRC = 8, /* The gradient with respect to src. */
    PRIMLET_ARG_DIFF_DST = 9,
    PRIMLET_ARG_DST_TRANSPOSED = 10,
    PRIMLET_ARG_SCALE = 11, /* The multiplier of cast_transpose or of a norm. */
    PRIMLET_ARG_SCALE_INVERSE = 12,
    PRIMLET_ARG_AMAX = 13,
    PRIMLET_ARG_OPERAND = 14, /* binary's second input. */
    PRIMLET_ARG_GATE = 15,
    PRIMLET_ARG_SHIFT = 16,
    PRIMLET_ARG_RESIDUAL = 17,
    PRIMLET_ARG_SUM = 18, /* A norm's optional output: src + residual. */
    PRIMLET_ARG_TABLE = 19,
    PRIMLET_ARG_INDICES = 20,
    PRIMLET_ARG_POSITIONS = 21,
    PRIMLET_ARG_COS = 22,
    PRIMLET_ARG_SIN = 23,
    PRIMLET_ARG_QUERY = 24,
    PRIMLET_ARG_KEY = 25,
    PRIMLET_ARG_VALUE = 26,
    PRIMLET_ARG_QUERY_LENGTHS = 27,
    PRIMLET_ARG_KEY_LENGTHS = 28,
    PRIMLET_ARG_PACKED = 29, /* Optional when packing: a dense 1-D u8 view, which then holds the pack. */
    PRIMLET_ARG_GROUP_SIZES = 30,
    PRIMLET_ARG_DOWN_WEIGHTS = 31,
    PRIMLET_ARG_ROUTING = 32,       /* experts: the weight of each chosen expert in a token's sum. */
    PRIMLET_ARG_QUERY_OFFSETS = 33, /* attention: where each sequence's packed tokens start. */
    PRIMLET_ARG_KEY_OFFSETS = 34,
    PRIMLET_ARG_PAGE_TABLE = 35,
    PRIMLET_ARG_ALIBI_SLOPES = 36,
    PRIMLET_ARG_SINKS = 37,
    PRIMLET_ARG_LOG_SUM_EXP = 38,
    PRIMLET_ARG_POST_OP = 0x100,     /* Plus i: the operand of post-op i. */
    PRIMLET_ARG_SCALES = 0x200,      /* Plus a slot: the scales of that quantised tensor. */
    PRIMLET_ARG_ZERO_POINTS = 0x300, /* Plus a slot: its zero points. */
    PRIMLET_ARG_OFFSETS = 0x400      /* Plus the slot of weights: real numbers that are added after the scales. */
};

typedef struct primlet_operand {
    primlet_slot slot;
    primlet_tensor_desc desc;
} primlet_operand;

typedef int32_t primlet_option_key;
enum {
    PRIMLET_OPTION_ROTATE = 1,       /* matmul: 0 or 1 (default). Tasks that share rows start on different blocks. */
    PRIMLET_OPTION_GRID_ROWS = 2,    /* matmul: slices of M. 0 (default) lets the plan choose. */
    PRIMLET_OPTION_GRID_COLUMNS = 3, /* matmul: slices of N. Give both or neither. */
    PRIMLET_OPTION_ALGORITHM = 4,    /* A primlet_function, or one of the operation's own kinds, by default 1. */
    PRIMLET_OPTION_AXIS = 5, /* From the end if negative. reduction: a list, by default all. softmax: by default -1. */
    PRIMLET_OPTION_KEEP_DIMS = 6,     /* reduction: 0 (default) drops the reduced axes, and 1 keeps them with size 1. */
    PRIMLET_OPTION_SATURATE = 7,      /* FP8 outputs: 0 or 1 (default). */
    PRIMLET_OPTION_MATH = 8,          /* Products: a primlet_math. The default is 1. */
    PRIMLET_OPTION_ADAPT_TILES = 9,   /* cast_transpose: 0 or 1 (default). A small matrix takes smaller tiles. */
    PRIMLET_OPTION_QUANTIZE_SRC = 10, /* 0 (default), PRIMLET_PER_ROW, or in matmul how many of K share a scale. */
    PRIMLET_OPTION_ALPHA = 11,        /* Real. Of a function. <primlet/names.hpp> has the default for each. */
    PRIMLET_OPTION_BETA = 12,         /* Real. Likewise. */
    PRIMLET_OPTION_EPSILON = 13,      /* Real. Norms: added to the variance. The default is 1e-5. */
    PRIMLET_OPTION_BASE = 14,         /* Real. rope: of the frequencies. The default is 10000. */
    PRIMLET_OPTION_ROTATED = 15,      /* rope: how much of a row turns. 0 (default) for all. */
    PRIMLET_OPTION_CAUSAL = 16,       /* attention: a primlet_causal. The default is 0. */
    PRIMLET_OPTION_SCALE = 17,        /* Real. attention: of the scores. The default is 1 / sqrt(size). */

    /* These lists have one entry for each spatial axis, or one for all of them. */
    PRIMLET_OPTION_STRIDE = 18,         /* By default 1, but in pooling the window. */
    PRIMLET_OPTION_DILATION = 19,       /* From one tap to the next. The default is 1. */
    PRIMLET_OPTION_PADDING = 20,        /* Before the image. The default is 0. */
    PRIMLET_OPTION_PADDING_END = 21,    /* After it. The default is the same as before it. */
    PRIMLET_OPTION_OUTPUT_PADDING = 22, /* transposed_convolution: lengthens dst. The default is 0. */
    PRIMLET_OPTION_WINDOW = 23,         /* pooling: its taps. attention: one number of keys, or 0 (default). */
    PRIMLET_OPTION_OUTPUT_SIZE = 24,    /* Of resampling or adaptive pooling. */
    PRIMLET_OPTION_SCALE_FACTOR = 25,   /* Real. resampling: in place of the output size. */

    PRIMLET_OPTION_CHANNEL_GROUPS = 26, /* Convolutions and group_norm: how many. The default is 1. */
    PRIMLET_OPTION_CEIL_MODE = 27,      /* pooling: 0 (default) or 1, which keeps a last window that is cut short. */
    PRIMLET_OPTION_COORDINATES = 28,    /* resampling: a primlet_coordinates. The default is 1. */
    PRIMLET_OPTION_K = 29,              /* top_k: how many values it keeps. */
    PRIMLET_OPTION_LARGEST = 30,        /* top_k: 1 (default) keeps the largest values, and 0 the smallest. */
    PRIMLET_OPTION_LOOKAHEAD = 31,      /* attention: how many more keys a causal mask shows. The default is 0. */
    PRIMLET_OPTION_SOFT_CAP = 32,       /* Real. attention: bounds the scores. 0 (default) for none. */
    PRIMLET_OPTION_INVARIANT = 33,      /* attention: 0 (default) or 1, with which other queries change no bit. */
    PRIMLET_OPTION_GROUPS = 0x200       /* Plus a slot: a list of how many elements along each axis share a scale. */
};

#define PRIMLET_PER_ROW (-1)

typedef int32_t primlet_reduction;
enum {
    PRIMLET_REDUCE_SUM = 1,
    PRIMLET_REDUCE_MEAN = 2,
    PRIMLET_REDUCE_MAX = 3,
    PRIMLET_REDUCE_MIN = 4,
    PRIMLET_REDUCE_PRODUCT = 5,
    PRIMLET_REDUCE_L1 = 6,
    PRIMLET_REDUCE_L2 = 7,
    PRIMLET_REDUCE_SUM_OF_SQUARES = 8,
    PRIMLET_REDUCE_ARGMAX = 9,
    PRIMLET_REDUCE_ARGMIN = 10
};

typedef int32_t primlet_softmax;
enum {
    PRIMLET_SOFTMAX_PLAIN = 1,
    PRIMLET_SOFTMAX_LOG = 2,
    PRIMLET_SOFTMAX_INF_AS_ZERO = 3 /* Plain, but a row of all -inf gives zeros rather than NaN. */
};

/* How quantize chooses its scales. */
typedef int32_t primlet_recipe;
enum { PRIMLET_RECIPE_RANGE = 1, PRIMLET_RECIPE_LEAST_ERROR = 2 };

typedef int32_t primlet_rope;
enum { PRIMLET_ROPE_HALF_SPLIT = 1, PRIMLET_ROPE_INTERLEAVED = 2 };

typedef int32_t primlet_pooling;
enum {
    PRIMLET_POOL_MAX = 1,
    PRIMLET_POOL_AVERAGE = 2, /* Of the taps within the image. */
    PRIMLET_POOL_AVERAGE_WITH_PADDING = 3
};

typedef int32_t primlet_resampling;
enum { PRIMLET_RESAMPLE_NEAREST = 1, PRIMLET_RESAMPLE_LINEAR = 2 };

/* Where a pixel of resampling's dst lies in src. */
typedef int32_t primlet_coordinates;
enum { PRIMLET_COORDINATES_HALF_PIXEL = 1, PRIMLET_COORDINATES_ALIGN_CORNERS = 2, PRIMLET_COORDINATES_ASYMMETRIC = 3 };

typedef int32_t primlet_causal;
enum { PRIMLET_CAUSAL_NONE = 0, PRIMLET_CAUSAL_TOP_LEFT = 1, PRIMLET_CAUSAL_BOTTOM_RIGHT = 2 };

/* How much precision an engine may give up for speed. It need not. See docs/math-modes.md. */
typedef int32_t primlet_math;
enum { PRIMLET_MATH_STRICT = 1, PRIMLET_MATH_TF32 = 2, PRIMLET_MATH_RELAXED = 3, PRIMLET_MATH_BF16 = 4 };

/* A key reads `integer` unless it is marked as real. A list is given as repeated entries, in order. */
typedef struct primlet_option {
    primlet_option_key key;
    union {
        int64_t integer;
        double real;
    } value;
} primlet_option;

/* Functions of one value x and, for the binary ones, an operand y that broadcasts to the destination. */
typedef int32_t primlet_function;
enum {
    PRIMLET_RELU = 1, /* x if x > 0, else alpha * x */
    PRIMLET_GELU_ERF = 2,
    PRIMLET_GELU_TANH = 3,
    PRIMLET_SWISH = 4, /* x * logistic(alpha * x) */
    PRIMLET_TANH = 5,
    PRIMLET_LOGISTIC = 6,
    PRIMLET_CLIP = 7,   /* x limited to [alpha, beta] */
    PRIMLET_LINEAR = 8, /* alpha * x + beta */
    PRIMLET_SUM = 9,    /* x + alpha * (what dst held on entry) */
    PRIMLET_ADD = 10,   /* x + y */
    PRIMLET_MUL = 11,   /* x * y */
    PRIMLET_SUB = 12,   /* x - y */
    PRIMLET_DIV = 13,   /* x / y */
    PRIMLET_MIN = 14,   /* Of x and y. */
    PRIMLET_MAX = 15,
    PRIMLET_EXP = 16,
    PRIMLET_LOG = 17,
    PRIMLET_SQRT = 18,
    PRIMLET_ABS = 19,
    PRIMLET_SQUARE = 20,
    PRIMLET_HARDSIGMOID = 21, /* alpha * x + beta, limited to [0, 1] */
    PRIMLET_HARDSWISH = 22,   /* x times that */
    PRIMLET_MISH = 23,        /* x * tanh(log(1 + exp(x))) */
    PRIMLET_ELU = 24,         /* x if x > 0, else alpha * (exp(x) - 1) */
    PRIMLET_SOFTPLUS = 25,    /* log(1 + exp(alpha * x)) / alpha */
    PRIMLET_PRELU = 26        /* x if x > 0, else x * y */
};

#define PRIMLET_MAX_POST_OPS 8

typedef struct primlet_post_op {
    primlet_function function;
    float alpha;
    float beta;
} primlet_post_op;

/* Inputs must be listed in `operands`; outputs are inferred unless they are listed. Nothing here is kept after the
 * call that takes it. */
typedef struct primlet_op_desc {
    size_t size;
    primlet_op op;
    const primlet_operand* operands;
    size_t operand_count;
    const primlet_option* options;
    size_t option_count;
    const primlet_post_op* post_ops;
    size_t post_op_count;
} primlet_op_desc;

/* ---- Primitive descriptors: a validated operation on an engine ---- */

typedef struct primlet_primitive_desc primlet_primitive_desc;

PRIMLET_API primlet_status primlet_primitive_desc_create(const primlet_engine* engine, const primlet_op_desc* op,
                                                         primlet_primitive_desc** desc);
PRIMLET_API void primlet_primitive_desc_destroy(primlet_primitive_desc* desc);

/* The kernels that will run, such as "gemm_f32:avx512". The string lives as long as the handle. */
PRIMLET_API const char* primlet_primitive_desc_implementation(const primlet_primitive_desc* desc);

/* The type and shape of the tensor in `slot`, once `inputs` (which may be none) have filled in dynamic dimensions. */
PRIMLET_API primlet_status primlet_primitive_desc_tensor(const primlet_primitive_desc* desc, primlet_slot slot,
                                                         const primlet_operand* inputs, size_t input_count,
                                                         primlet_tensor_desc* tensor);

/* Bytes of scratch that are enough for inputs up to the `largest` shapes, with any strides, on up to `threads`
 * threads. Only inputs with dynamic dimensions need be listed. */
PRIMLET_API primlet_status primlet_primitive_desc_scratch_size(const primlet_primitive_desc* desc,
                                                               const primlet_operand* largest, size_t largest_count,
                                                               int32_t threads, size_t* bytes);

/* ---- Primitives: immutable, and shared freely between threads ---- */

typedef struct primlet_primitive primlet_primitive;
typedef struct primlet_packed_weights primlet_packed_weights;

/* One argument of a call: a view or, for weights, their packed form. The other pointer is NULL. */
typedef struct primlet_arg {
    primlet_slot slot;
    const primlet_view* view;
    const primlet_packed_weights* packed;
} primlet_arg;

PRIMLET_API primlet_status primlet_primitive_create(const primlet_primitive_desc* desc, primlet_primitive** primitive);
PRIMLET_API void primlet_primitive_destroy(primlet_primitive* primitive);

/* A call that is refused writes nothing. */
PRIMLET_API primlet_status primlet_execute(const primlet_primitive* primitive, primlet_stream* stream,
                                           const primlet_arg* args, size_t arg_count);

/* Copies one view of weights into the layout that the kernels read. Any primitive of the same operation and engine
 * accepts the result if its weights have that type and shape. A convolution must also have the same groups, and a
 * transposed one the same stride and dilation too.
 *
 * `args` may also have all of the weights' scales, zero points and offsets. The pack then holds them, a call passes
 * none, and a primitive that accepts it must describe them alike.
 *
 * With PRIMLET_ARG_PACKED, the pack lies in that memory, which starts at a multiple of PRIMLET_PACKED_ALIGNMENT and
 * must stay unchanged while the pack is in use. */
PRIMLET_API primlet_status primlet_pack_weights(const primlet_primitive* primitive, primlet_stream* stream,
                                                const primlet_arg* args, size_t arg_count,
                                                primlet_packed_weights** packed);
PRIMLET_API void primlet_packed_weights_destroy(primlet_packed_weights* packed);
PRIMLET_API size_t primlet_packed_weights_size(const primlet_packed_weights* packed);

#define PRIMLET_PACKED_ALIGNMENT 64

/* The bytes that a pack of these tensors will take. They are those that primlet_pack_weights will be given. */
PRIMLET_API primlet_status primlet_pack_size(const primlet_primitive* primitive, const primlet_operand* sources,
                                             size_t source_count, size_t* bytes);

/* The type and shape of the weights that were packed. It lives as long as the handle. */
PRIMLET_API const primlet_tensor_desc* primlet_packed_weights_desc(const primlet_packed_weights* packed);

/* The same for any slot, or NULL if the pack holds no such tensor. Here and in primlet_unpack, the slot of the weights
 * is always PRIMLET_ARG_WEIGHTS. */
PRIMLET_API const primlet_tensor_desc* primlet_packed_weights_tensor(const primlet_packed_weights* packed,
                                                                     primlet_slot slot);

/* Writes the weights that were packed, bit for bit, to a view of their type and shape on the same engine. It returns
 * when they are written. */
PRIMLET_API primlet_status primlet_unpack_weights(const primlet_packed_weights* packed, primlet_stream* stream,
                                                  const primlet_view* weights);

/* The same for any of the tensors that the pack holds. */
PRIMLET_API primlet_status primlet_unpack(const primlet_packed_weights* packed, primlet_stream* stream,
                                          const primlet_arg* args, size_t arg_count);

/* ---- One-call GEMM ---- */

/* C = alpha * op(A) * op(B) + beta * C on the CPU, all row-major, where op(A) is m x k and op(B) is k x n. A trans
 * argument is 'N', 'T' or 'C', in either case. As in BLAS, C is not read if beta is 0, nor A and B if alpha is 0. */
PRIMLET_API primlet_status primlet_sgemm(char transa, char transb, int64_t m, int64_t n, int64_t k, float alpha,
                                         const float* a, int64_t lda, const float* b, int64_t ldb, float beta, float* c,
                                         int64_t ldc);

#ifdef __cplusplus
}
#endif

#endif
