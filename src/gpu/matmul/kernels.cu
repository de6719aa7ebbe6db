// The post-ops that the GEMM library lacks.
#include "gpu/matmul/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/formats.hpp"
#include "gpu/device/functions.hpp"

namespace primlet::gpu {
namespace {

/// A thread takes `held` columns of a row, a set of lanes apart.
struct finish_kernel {
    static constexpr int most_threads = 256;
    static constexpr int held = 4;
    static constexpr int across = 32;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const division strip = divide(block * (most_threads / across) + thread_index() / across, strips);
        const division row = divide(strip.quotient, args.rows);
        const std::int64_t first = strip.remainder * across * held + thread_index() % across;
        if (row.quotient >= args.matrices)
            return;
        const auto for_each_column = [&](auto visit) {
            for_each_of<held>([&](int index) {
                if (first + index * across < args.columns)
                    visit(index, first + index * across);
            });
        };
        const auto offset_in = [&](const finish_stack& stack, std::int64_t column) {
            return row.quotient * stack.batch_stride + row.remainder * stack.row_stride + column * stack.column_stride;
        };

        auto x = pack<float, held>::of(0);
        if (args.products != nullptr)
            for_each_column([&](int index, std::int64_t column) {
                x[index] = args.products[strip.quotient * args.pitch + column];
            });
        PRIMLET_NO_UNROLL
        for (int next = 0; next < args.step_count; ++next) {
            const finish_step& step = args.steps[next];
            if (step.op.function < PRIMLET_SUM) {
                for_each_of<held>([&](int index) { x[index] = activation(step.op, x[index]); });
                continue;
            }
            for_each_column([&](int index, std::int64_t column) {
                const float y = load_float(step.operand.elements, offset_in(step.operand, column));
                x[index] = step.op.function == PRIMLET_MUL
                               ? x[index] * y
                               : std::fma(y, step.op.function == PRIMLET_SUM ? step.op.alpha : 1.0F, x[index]);
            });
        }
        for_each_column([&](int index, std::int64_t column) {
            store_real(args.dst.elements, offset_in(args.dst, column), x[index]);
        });
    }

    finish_args args;
    std::int64_t strips; ///< In a row.
};

} // namespace

void launch_finish(native_stream queue, const finish_args& args) {
    const std::int64_t strips = core::ceil_div(args.columns, finish_kernel::across * finish_kernel::held);
    launch(queue, finish_kernel{args, strips},
           core::ceil_div(args.matrices * args.rows * strips, finish_kernel::most_threads / finish_kernel::across));
}

} // namespace primlet::gpu
