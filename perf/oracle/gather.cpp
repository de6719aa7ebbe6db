#include "oracle/gather.hpp"

#include "oracle/blocks.hpp"
#include "oracle/sampling.hpp"

#include <cstring>

namespace primlet::oracle {

mismatch check_gather(const gather::args& done, double samples) {
    const strided_values indices{done.indices, done.indices.shape()};
    const std::size_t picked = done.indices.shape().size();
    const auto element = [](const const_view& tensor, const dims& index) {
        return static_cast<const std::byte*>(tensor.data()) +
               offset_of(index, tensor.strides()) * bits_of(tensor.type()) / 8;
    };
    return check_elements(done.dst, samples, [&](const dims& index) -> mismatch {
        dims source{
            static_cast<std::int64_t>(indices.at(std::ranges::subrange(index.begin(), index.begin() + picked)))};
        for (std::size_t axis = picked; axis < index.size(); ++axis)
            source.push_back(index[axis]);
        const std::byte* const actual = element(done.dst, index);
        const data_type type = done.dst.type();
        if (type != done.table.type()) {
            const double given = element_reader{done.table}[offset_of(source, done.table.strides())];
            const estimate wanted{rounded(type, has_blocks(done.table.type()) ? rounded(f32, given) : given)};
            return wanted.compare("dst", index, decode(type, actual));
        }
        if (std::memcmp(element(done.table, source), actual, bits_of(type) / 8) != 0)
            return "dst at [" + to_text(index) + "] differs from the table at [" + to_text(source) + "]";
        return {};
    });
}

} // namespace primlet::oracle
