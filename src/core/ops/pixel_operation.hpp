// What pooling and resampling share: each makes an image from another of the same type, a channel at a time.
#pragma once

#include "core/image.hpp"
#include "core/operation.hpp"

namespace primlet::core {

struct image_pair {
    std::int64_t batch;
    std::int64_t channels;
    image src;
    image dst;
    for_each_axis<std::int64_t> inputs; ///< The sizes of src, and then those of dst.
    for_each_axis<std::int64_t> outputs;
};

class pixel_operation : public operation {
public:
    [[nodiscard]] dims infer(shape_source inputs, primlet_slot output) const final;

protected:
    /// Takes src.
    pixel_operation(request& wanted, primlet_op op);

    [[nodiscard]] int spatial_rank() const { return parameters().front().desc.rank() - 2; }

    /// Call it once output_size works.
    void take_dst(request& wanted);

    /// Refuses a dst of the wrong shape.
    [[nodiscard]] image_pair images(const arguments& args) const;

private:
    /// The size of dst along an axis of src, whose own size may be dynamic. `spatial` is that axis in a for_each_axis.
    [[nodiscard]] virtual std::int64_t output_size(const dims& src, int axis, int spatial) const = 0;
};

} // namespace primlet::core
