// The function is chosen at run time, with one branch around all that a thread holds.
#include "gpu/eltwise/launch.hpp"

#include "gpu/device/functions.hpp"
#include "gpu/device/map.hpp"

namespace primlet::gpu {
namespace {

struct eltwise_function {
    template <int Count, class Second>
    PRIMLET_DEVICE pack<float, Count> operator()(pack<float, Count> x, Second second) const {
        if (has_operand(op))
            return combine(op, x, second());
        x = activation(op, x);
        if (is_gated) {
            const pack<float, Count> y = second();
            for_each_of<Count>([&](int index) { x[index] *= y[index]; });
        }
        return x;
    }

    primlet_post_op op;
    bool is_gated;
};

} // namespace

void launch_eltwise(native_stream queue, const map_launch& planned, const primlet_post_op& function) {
    launch_map(queue, planned, eltwise_function{function, planned.args.tensors[map_args::y].data != nullptr});
}

} // namespace primlet::gpu
