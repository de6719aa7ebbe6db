#include "device.hpp"

namespace example {

mutable_view buffer::shaped(const engine& where, const tensor_desc& desc) {
    double bytes = bits_of(desc.type()) / 8.0;
    for (const std::int64_t size : desc.shape())
        bytes *= static_cast<double>(size);
    if (!room_ || bytes > bytes_) {
        room_.reset();
        room_.emplace(where, desc, place_);
        bytes_ = bytes;
    }
    return {room_->data(), desc};
}

void copy(stream& on, const const_view& from, const mutable_view& to) {
    reorder{on.engine(), {.src = from.desc(), .dst = to.type()}}.execute(on, {.src = from, .dst = to});
}

memory upload(stream& on, const const_view& dense) {
    memory uploaded{on.engine(), dense.desc()};
    uploaded.write(on, dense.data(), uploaded.size_bytes());
    return uploaded;
}

} // namespace example
