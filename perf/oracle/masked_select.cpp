#include "oracle/masked_select.hpp"

#include <cstring>

namespace primlet::oracle {

mismatch check_masked_select(const const_view& src, const const_view& mask, const host_tensor& dst,
                             std::int64_t count) {
    const dims shape = broadcast_shape(src.shape(), mask.shape());
    const layout& arrangement = dst.arrangement();
    const int bytes = arrangement.element_bytes();
    const host_tensor expected{arrangement};
    expected.poison();
    std::byte* const to = expected.begin() + arrangement.origin_bytes();

    std::int64_t selected = 0;
    walker from{src, shape};
    walker flag{mask, shape};
    for (std::int64_t left = element_count(shape); left > 0; --left, from.advance(), flag.advance()) {
        if (static_cast<const std::uint8_t*>(mask.data())[flag.offset()] == 0)
            continue;
        if (selected < arrangement.shape[0])
            std::memcpy(to + selected * arrangement.strides[0] * bytes,
                        static_cast<const std::byte*>(src.data()) + from.offset() * bytes, bytes);
        ++selected;
    }

    if (count != selected)
        return "count is " + std::to_string(count) + ", expected " + std::to_string(selected);
    if (dst.same_bytes(expected))
        return {};
    const std::byte* const first = std::mismatch(dst.begin(), dst.begin() + dst.size_bytes(), expected.begin()).first;
    return "dst differs at element " + std::to_string((first - dst.begin()) / bytes) + " of its span, with " +
           std::to_string(selected) + " selected";
}

} // namespace primlet::oracle
