#include "core/backend.hpp"

namespace primlet::core {

std::byte* stream::reserve_scratch(std::size_t bytes) {
    if (bytes > scratch_bytes_)
        grow_scratch(scratch_, scratch_bytes_, bytes);
    return scratch_.get();
}

void stream::begin_capture() { unsupported("the stream is on ", owner_->name(), ", expected a GPU"); }

std::unique_ptr<const graph> stream::end_capture() {
    invalid("the stream is not recording, expected a graph to be begun");
}

void stream::grow_scratch(buffer& scratch, std::size_t& bytes, std::size_t needed) {
    scratch = owner_->allocate(needed);
    bytes = needed;
}

std::byte* call::scratch(std::size_t bytes) const {
    const tensor* given = args.find(PRIMLET_ARG_SCRATCH);
    if (given == nullptr || bytes == 0)
        return on.reserve_scratch(bytes);
    if (given->shape[0] > 1 && given->strides[0] != 1)
        invalid("scratch has stride ", given->strides[0], ", expected 1");
    void* start = given->data;
    auto space = static_cast<std::size_t>(given->shape[0]);
    if (std::align(scratch_alignment, bytes, start, space) == nullptr)
        invalid("scratch has ", given->shape[0], " bytes, expected at least ", bytes + scratch_alignment);
    return static_cast<std::byte*>(start);
}

std::size_t primitive::packed_size(const packed_weights& /*packed*/) const {
    unsupported("this engine does not pack weights");
}

void primitive::pack(stream& /*on*/, const arguments& /*args*/, packed_weights& /*packed*/) const {
    unsupported("this engine does not pack weights");
}

void primitive::unpack(stream& /*on*/, const packed_weights& /*packed*/, const arguments& /*args*/) const {
    unsupported("this engine does not pack weights");
}

} // namespace primlet::core
