#include "gpu/platform/gemm_library.hpp"

#include "core/error.hpp"
#include "gpu/platform/runtime.hpp"

#include <cublasLt.h>

#include <bit>
#include <dlfcn.h>
#include <map>
#include <mutex>

namespace primlet::gpu {
namespace {

/// Found by name, so that the module loads without the library.
struct functions {
    functions() {
        const std::string name = core::text("libcublasLt.so.", CUBLAS_VER_MAJOR);
        library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) // The toolkit of the build may be on no search path.
            library = dlopen(core::text(PRIMLET_CUDA_LIBRARY_DIR, '/', name).c_str(), RTLD_NOW | RTLD_LOCAL);
    }

    template <class Function>
    Function* find(const char* name) const {
        void* const address = dlsym(library, name);
        if (address == nullptr)
            core::fail(PRIMLET_BACKEND_UNAVAILABLE, "cuBLASLt has no ", name);
        return reinterpret_cast<Function*>(address);
    }

    void* library;
};

const functions& loaded() {
    static const functions all;
    return all;
}

// Each use looks its function up once.
#define LT(name)                                                                                                       \
    [] {                                                                                                               \
        static auto* const function = loaded().find<decltype(cublasLt##name)>("cublasLt" #name);                       \
        return function;                                                                                               \
    }()

void check(cublasStatus_t status, const char* action) {
    if (status != CUBLAS_STATUS_SUCCESS)
        core::fail(status == CUBLAS_STATUS_ALLOC_FAILED ? PRIMLET_OUT_OF_MEMORY : PRIMLET_DEVICE_FAILURE,
                   "cuBLASLt could not ", action, ": ", LT(GetStatusString)(status));
}

cudaDataType_t vendor_type(core::data_type type) {
    switch (type.id) {
    case PRIMLET_F16: return CUDA_R_16F;
    case PRIMLET_BF16: return CUDA_R_16BF;
    case PRIMLET_F8_E4M3: return CUDA_R_8F_E4M3;
    case PRIMLET_F8_E5M2: return CUDA_R_8F_E5M2;
    default: return CUDA_R_32F;
    }
}

/// The fast types take only f32 inputs. The relaxed mode stays in f32, since few releases and GPUs can emulate that.
cublasComputeType_t compute_type(const gemm_request& request) {
    switch (request.a.type == PRIMLET_F32 ? request.math : PRIMLET_MATH_STRICT) {
    case PRIMLET_MATH_TF32: return CUBLAS_COMPUTE_32F_FAST_TF32;
    case PRIMLET_MATH_BF16: return CUBLAS_COMPUTE_32F_FAST_16BF;
    default: return CUBLAS_COMPUTE_32F;
    }
}

/// cuBLASLt's matrices are column-major, so it computes c^T = b^T x a^T. All this lives on the stack.
struct description {
    explicit description(const gemm_request& request) {
        check(LT(MatmulDescInit_internal)(&operation, sizeof operation, compute_type(request), CUDA_R_32F),
              "describe a product");
        set(CUBLASLT_MATMUL_DESC_TRANSA, request.b.has_dense_rows ? CUBLAS_OP_N : CUBLAS_OP_T);
        set(CUBLASLT_MATMUL_DESC_TRANSB, request.a.has_dense_rows ? CUBLAS_OP_N : CUBLAS_OP_T);
        if (request.b.scale != nullptr)
            set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, request.b.scale);
        if (request.a.scale != nullptr)
            set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, request.a.scale);
        if (request.bias != nullptr) {
            set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
            set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, request.bias);
            set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, vendor_type(request.c.type));
        }
        lay_out(first, request.b, request.k, request.n, request.batch);
        lay_out(second, request.a, request.m, request.k, request.batch);
        lay_out(result, request.c, request.m, request.n, request.batch);
    }

    template <class T>
    void set(cublasLtMatmulDescAttributes_t which, T value) {
        // Some of the values are pointers.
        // NOLINTNEXTLINE(bugprone-sizeof-expression,bugprone-multi-level-implicit-pointer-conversion)
        check(LT(MatmulDescSetAttribute)(&operation, which, &value, sizeof value), "describe a product");
    }

    static void lay_out(cublasLtMatrixLayoutOpaque_t& layout, const gemm_matrix& matrix, std::int64_t rows,
                        std::int64_t columns, std::int64_t batch) {
        check(LT(MatrixLayoutInit_internal)(&layout, sizeof layout, vendor_type(matrix.type),
                                            matrix.has_dense_rows ? columns : rows,
                                            matrix.has_dense_rows ? rows : columns, matrix.pitch),
              "describe a matrix");
        if (batch == 1)
            return;
        const auto set_batch = [&](cublasLtMatrixLayoutAttribute_t which, auto value) {
            check(LT(MatrixLayoutSetAttribute)(&layout, which, &value, sizeof value), "describe a batch");
        };
        set_batch(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(batch));
        set_batch(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
    }

    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t first;
    cublasLtMatrixLayoutOpaque_t second;
    cublasLtMatrixLayoutOpaque_t result;
};

/// Its handle serves any number of threads. It is never destroyed, since that would wait for the whole device.
class cublas_lt final : public gemm_library {
public:
    cublas_lt() { check(LT(Create)(&handle_), "start"); }

    [[nodiscard]] std::optional<kernel> choose(const gemm_request& request) const override;
    void run(native_stream queue, const gemm_request& request, const kernel& chosen,
             std::byte* workspace) const override;

private:
    cublasLtHandle_t handle_ = nullptr;
};

std::optional<gemm_library::kernel> cublas_lt::choose(const gemm_request& request) const {
    cublasLtMatmulPreferenceOpaque_t preference;
    check(LT(MatmulPreferenceInit_internal)(&preference, sizeof preference), "take preferences");
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
        check(LT(MatmulPreferenceSetAttribute)(&preference, which, &value, sizeof value), "take preferences");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{request.workspace_bytes});
    // The other ways to split K round partial sums to c's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, request.alignments[1]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, request.alignments[0]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, request.alignments[2]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, request.alignments[2]);

    description wanted{request};
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        LT(MatmulAlgoGetHeuristic)(handle_, &wanted.operation, &wanted.first, &wanted.second, &wanted.result,
                                   &wanted.result, &preference, 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
        return std::nullopt;
    check(status, "choose a kernel");
    return found == 0 ? std::nullopt : std::optional{std::bit_cast<kernel>(best.algo)};
}

void cublas_lt::run(native_stream queue, const gemm_request& request, const kernel& chosen,
                    std::byte* workspace) const {
    description wanted{request};
    const auto algorithm = std::bit_cast<cublasLtMatmulAlgo_t>(chosen);
    const float one = 1;
    check(LT(Matmul)(handle_, &wanted.operation, &one, request.b.data, &wanted.first, request.a.data, &wanted.second,
                     &request.beta, request.c.data, &wanted.result, request.c.data, &wanted.result, &algorithm,
                     workspace, request.workspace_bytes, static_cast<cudaStream_t>(queue)),
          "run a product");
}

} // namespace

const gemm_library* gemm_library::find() {
    if (loaded().library == nullptr)
        return nullptr;
    static std::mutex lock;
    static auto& by_device = *new std::map<int, cublas_lt>;
    const std::scoped_lock held{lock};
    return &by_device[runtime::current_device()];
}

} // namespace primlet::gpu
