// The one-call GEMM: a matmul whose alpha and beta are post-ops, on a stream that belongs to the calling thread.
#include "api/handles.hpp"
#include "core/ops/registry.hpp"
#include "core/overlap.hpp"
#include "cpu/engine.hpp"

#include <pthread.h>

using namespace primlet;

namespace {

bool is_transposed(const char* name, char flag) {
    if (std::string_view("NnTtCc").find(flag) == std::string_view::npos)
        core::invalid(name, " is ", flag >= ' ' && flag <= '~' ? core::text('\'', flag, '\'') : core::text(+flag),
                      ", expected 'N', 'T' or 'C'");
    return flag != 'N' && flag != 'n';
}

/// A rows x columns matrix that is stored row-major, or whose transpose is.
primlet_view matrix(const char* name, const float* data, int64_t rows, int64_t columns, int64_t leading,
                    bool transposed) {
    const int64_t least = std::max<int64_t>(transposed ? rows : columns, 1);
    if (leading < least)
        core::invalid("ld", name, " is ", leading, ", expected at least ", least);
    return {const_cast<float*>(data),
            {PRIMLET_F32, 2, {rows, columns}},
            {transposed ? 1 : leading, transposed ? leading : 1}};
}

/// Repeats matmul's checks of a view, so that a message uses BLAS's name for it.
core::tensor checked(const char* name, const primlet_view& view) {
    core::tensor result;
    try {
        core::check_view({}, view, result);
    } catch (const core::failure& failure) {
        core::fail(failure.status(), name, ": ", failure.what());
    }
    return result;
}

/// It is never destroyed, and takes no lock that a forked child could inherit.
const core::engine& shared_engine() {
    using handle = std::shared_ptr<const core::engine>;
    static constinit std::atomic<handle*> shared{nullptr};
    if (shared == nullptr) {
        auto* const made = new handle{cpu::make_engine(nullptr)};
        if (handle* none = nullptr; !shared.compare_exchange_strong(none, made))
            delete made;
    }
    return **shared;
}

constinit pthread_key_t stream_key{};

void drop_stream(void* stream) { delete static_cast<core::stream*>(stream); }

/// A thread_local object would be destroyed before the exit handlers run, and they may still call. A key's value is
/// dropped only when its thread ends before the process, and is made again if a later destructor needs it.
core::stream& stream_of_this_thread() {
    static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
    static constinit int failure = 0;
    pthread_once(&once, [] { failure = pthread_key_create(&stream_key, drop_stream); });
    if (failure != 0)
        core::fail(PRIMLET_RUNTIME_ERROR, "the process has no thread-specific key left");
    if (void* const known = pthread_getspecific(stream_key))
        return *static_cast<core::stream*>(known);

    std::unique_ptr<core::stream> stream = shared_engine().create_stream({});
    if (pthread_setspecific(stream_key, stream.get()) != 0)
        throw std::bad_alloc();
    return *stream.release();
}

void multiply(float alpha, const primlet_view& a, const primlet_view& b, float beta, const primlet_view& c) {
    const core::tensor result = checked("c", c);
    for (const auto& [name, input] : {std::pair{"a", &a}, {"b", &b}})
        if (const core::overlap found = core::overlap_between(result, checked(name, *input));
            found != core::overlap::none)
            core::invalid("c", found, name, ", expected separate memory");

    core::fixed_vector<primlet_post_op, 2> post_ops;
    if (alpha != 1 && a.desc.dims[1] != 0)
        post_ops.push_back({PRIMLET_LINEAR, alpha, -0.0F}); // Adding -0 changes nothing, not even a zero's sign.
    post_ops.push_back({PRIMLET_SUM, beta, 0});
    const std::array<primlet_operand, 2> operands{{{PRIMLET_ARG_SRC, a.desc}, {PRIMLET_ARG_WEIGHTS, b.desc}}};
    const primlet_op_desc op{sizeof op,        PRIMLET_OP_MATMUL,
                             operands.data(),  operands.size(),
                             nullptr,          0,
                             post_ops.begin(), static_cast<size_t>(post_ops.size())};

    core::stream& stream = stream_of_this_thread();
    const std::array<primlet_arg, 3> args{
        {{PRIMLET_ARG_SRC, &a, nullptr}, {PRIMLET_ARG_WEIGHTS, &b, nullptr}, {PRIMLET_ARG_DST, &c, nullptr}}};
    api::execute(*stream.owner().create_primitive(core::make_operation(op)), stream, args);
}

} // namespace

primlet_status primlet_sgemm(char transa, char transb, int64_t m, int64_t n, int64_t k, float alpha, const float* a,
                             int64_t lda, const float* b, int64_t ldb, float beta, float* c, int64_t ldc) {
    return api::guarded("sgemm", [&] {
        for (const auto& [name, size] : {std::pair{'m', m}, {'n', n}, {'k', k}})
            if (size < 0)
                core::invalid(name, " is ", size, ", expected 0 or more");
        primlet_view left = matrix("a", a, m, k, lda, is_transposed("transa", transa));
        primlet_view right = matrix("b", b, k, n, ldb, is_transposed("transb", transb));
        const primlet_view result = matrix("c", c, m, n, ldc, false);

        if (alpha == 0) // A product of depth 0 reads neither operand.
            left.desc.dims[1] = right.desc.dims[0] = 0;
        if (m != 0 && n != 0 && (left.desc.dims[1] != 0 || beta != 1))
            multiply(alpha, left, right, beta, result);
    });
}
