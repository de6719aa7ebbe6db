// What the tests of pooling, resampling and group_norm share.
#pragma once

#include "support/support.hpp"

namespace primlet::test {

inline constexpr std::array pixel_types{f32, bf16, f16, s8, u8};

/// Each pixel may be followed by a gap of so many elements.
inline layout interleaved(data_type type, const dims& shape, std::int64_t gap = 0) {
    dims order{0};
    for (std::size_t axis = 2; axis < shape.size(); ++axis)
        order.push_back(static_cast<std::int64_t>(axis));
    order.push_back(1);
    dims padded = shape;
    padded[1] += gap;
    return {type, shape, oracle::dense_strides(padded, order)};
}

inline layout image_layout(data_type type, const dims& shape, bool is_interleaved) {
    return is_interleaved ? interleaved(type, shape) : layout{type, shape};
}

/// every_layout, and channels-last: dense, with gaps, and with its channels reversed or, in an input, repeated.
inline std::vector<layout> every_image_layout(data_type type, const dims& shape, bool is_input) {
    std::vector<layout> all = every_layout(type, shape, is_input);
    all.insert(all.end(), {interleaved(type, shape, 3), interleaved(type, shape), interleaved(type, shape)});
    all.back().strides[1] = -1;
    if (is_input) {
        all.push_back(interleaved(type, shape));
        all.back().strides[1] = 0;
    }
    return all;
}

inline host_tensor random_image(const layout& arrangement, std::uint64_t seed = 1) {
    host_tensor image = guarded(arrangement);
    image.fill_typical(seed);
    return image;
}

/// compute(stream, src, dst) must write the same bytes on every stream, and one image at a time.
template <class Compute>
void check_same_bits(const host_tensor& src, const layout& output, Compute compute) {
    INFO("src ", summary(src.view()));
    const host_tensor expected = poisoned(output);
    compute(default_stream(), src.view(), expected.view());
    for (stream& on : varied_streams()) {
        const host_tensor dst = poisoned(output);
        compute(on, src.view(), dst.view());
        CHECK(dst.same_bytes(expected));
        dst.poison();
        for (std::int64_t item = 0; item < output.shape[0]; ++item)
            compute(on, slice(src.view(), 0, item, 1), slice(dst.view(), 0, item, 1));
        CHECK(dst.same_bytes(expected));
    }
}

} // namespace primlet::test
