#include "core/tensor.hpp"

#include "core/error.hpp"

#include <primlet/names.hpp>

namespace primlet::core {
namespace {

void check_desc(slot name, const primlet_tensor_desc& raw, bool allow_dynamic, tensor_desc& desc) {
    desc.type = {raw.type};
    if (!desc.type.is_known())
        invalid(name, " has the unknown type ", raw.type, ", expected a primlet_type");
    if (raw.rank < 0 || raw.rank > PRIMLET_MAX_RANK)
        invalid(name, " has rank ", raw.rank, ", expected 0 to ", PRIMLET_MAX_RANK);
    desc.shape = dims(raw.dims, raw.rank);
    for (const std::int64_t extent : desc.shape)
        if (extent < 0 && !(allow_dynamic && extent == dynamic))
            invalid(name, " has shape ", desc.shape, ", expected sizes of 0 or more",
                    allow_dynamic ? ", or dynamic" : "");
    check_size(name, desc);
}

void check_whole_blocks(slot name, const tensor& view) {
    const int block = view.type.block_elements();
    bool is_whole = std::ranges::count(view.strides, 1) == 1;
    for (int axis = 0; axis < view.rank(); ++axis)
        is_whole &= (view.strides[axis] == 1 ? view.shape[axis] : view.strides[axis]) % block == 0;
    if (!is_whole)
        invalid(name, " is ", view, " with strides ", view.strides, ", expected whole blocks of ", block,
                ": a stride of 1 along one axis, whose size is a multiple of that, as is every other stride");
}

/// Finds the bytes that a non-empty view reaches.
void measure_extent(slot name, tensor& view) {
    const int element_bytes = view.type.bytes();
    const std::int64_t limit = max_size / 8;
    std::int64_t lowest = 0;
    std::int64_t highest = 0;
    for (int axis = 0; axis < view.rank(); ++axis) {
        if (view.shape[axis] == 1)
            view.strides[axis] = 0;
        std::int64_t reach = 0;
        if (__builtin_mul_overflow(view.shape[axis] - 1, view.strides[axis], &reach) || reach > limit || reach < -limit)
            invalid(name, " has shape ", view.shape, " and strides ", view.strides,
                    ", whose offsets overflow; expected at most 2^53 elements along an axis");
        (reach < 0 ? lowest : highest) += reach;
    }
    if (view.type.has_blocks()) {
        check_whole_blocks(name, view);
        view.first_byte = -view.type.bytes_of(-lowest);
        view.end_byte = view.type.bytes_of(highest + 1);
    } else {
        const int shift = view.type.bits() == 4 ? 1 : 0;
        view.first_byte = (lowest >> shift) * element_bytes;
        view.end_byte = ((highest >> shift) + 1) * element_bytes;
    }

    const auto address = reinterpret_cast<std::uintptr_t>(view.data);
    if (address < static_cast<std::uintptr_t>(-view.first_byte) || address + view.end_byte < address)
        invalid(name, " has shape ", view.shape, " and strides ", view.strides,
                ", which overflow its address; expected a tensor inside the address space");
}

} // namespace

bool tensor_desc::admits(const tensor_desc& actual) const {
    if (type != actual.type || rank() != actual.rank())
        return false;
    for (int axis = 0; axis < rank(); ++axis)
        if (shape[axis] != dynamic && shape[axis] != actual.shape[axis])
            return false;
    return true;
}

primlet_tensor_desc tensor_desc::to_c() const {
    primlet_tensor_desc raw{type.id, rank(), {}};
    std::ranges::copy(shape, raw.dims);
    return raw;
}

void check_size(slot name, const tensor_desc& desc) {
    std::int64_t bytes = desc.type.bytes();
    for (const std::int64_t extent : desc.shape)
        if (extent > 0 && (__builtin_mul_overflow(bytes, extent, &bytes) || bytes > max_size))
            invalid(name, " is ", desc, ", whose size overflows; expected at most 2^56 bytes");
}

tensor_desc checked_desc(slot name, const primlet_tensor_desc& raw) {
    tensor_desc desc;
    check_desc(name, raw, true, desc);
    return desc;
}

tensor_desc checked_static_desc(slot name, const primlet_tensor_desc& raw) {
    tensor_desc desc;
    check_desc(name, raw, false, desc);
    return desc;
}

void check_view(slot name, const primlet_view& raw, tensor& result) {
    check_desc(name, raw.desc, false, result);
    result.data = static_cast<std::byte*>(raw.data);
    if (result.elements() == 0) {
        result.strides = dims(result.rank(), 0);
        result.first_byte = result.end_byte = 0;
        return;
    }
    if (raw.data == nullptr)
        invalid(name, " has a null data pointer, expected the elements of ", result);
    if ((reinterpret_cast<std::uintptr_t>(raw.data) & (result.type.bytes() - 1)) != 0)
        invalid(name, " has a misaligned data pointer, expected a multiple of ", result.type.bytes(), " for ",
                result.type);
    result.strides = dims(raw.strides, result.rank());
    measure_extent(name, result);
}

void check_blocks(slot name, const tensor_desc& desc, int axis) {
    if (const int block = desc.type.block_elements();
        block != 0 && desc.shape[axis] != dynamic && desc.shape[axis] % block != 0)
        invalid(name, " is ", desc, ", expected a multiple of its block of ", block, " along axis ", axis);
}

void check_blocks(slot name, const tensor& view, int axis) {
    if (view.type.has_blocks() && !view.empty() && view.strides[axis] != 1)
        invalid(name, " is ", view, " with strides ", view.strides, ", expected its blocks along axis ", axis,
                ", with a stride of 1");
}

dims dense_strides(const dims& shape) {
    dims strides(shape.size(), 1);
    for (int axis = shape.size() - 1; axis > 0; --axis)
        strides[axis - 1] = strides[axis] * std::max<std::int64_t>(shape[axis], 1);
    return strides;
}

void append(std::string& out, slot name) {
    if (name.id == 0)
        out += "the tensor";
    else if (const names::slot_entry* known = names::find(names::slots, name.id))
        out += known->name;
    else if (name.id >= PRIMLET_ARG_POST_OP && name.id < PRIMLET_ARG_POST_OP + PRIMLET_MAX_POST_OPS)
        out += text("the operand of post-op ", name.id - PRIMLET_ARG_POST_OP);
    else if (const primlet_slot kind = name.id & ~0xFF; names::find(names::slot_suffixes, kind) != nullptr)
        out += text(slot{name.id - kind}, kind == PRIMLET_ARG_SCALES        ? "'s scales"
                                          : kind == PRIMLET_ARG_ZERO_POINTS ? "'s zero points"
                                                                            : "'s offsets");
    else
        out += text("slot ", name.id);
}

void append(std::string& out, const dims& values) {
    out += '[';
    for (int axis = 0; axis < values.size(); ++axis)
        out += text(axis == 0 ? "" : ", ", values[axis] == dynamic ? "dynamic" : text(values[axis]));
    out += ']';
}

void append(std::string& out, const tensor_desc& desc) { out += text(desc.type, desc.shape); }

} // namespace primlet::core
