#include "core/tensor.hpp"
#include "api/boundary.hpp"

using namespace primlet;

const char* primlet_version() { return PRIMLET_VERSION_TEXT; }

int32_t primlet_type_bits(primlet_type type) { return core::data_type{type}.bits(); }

int32_t primlet_block_elements(primlet_type type) { return core::data_type{type}.block_elements(); }

int32_t primlet_block_bytes(primlet_type type) { return core::data_type{type}.block_bytes(); }

const char* primlet_type_name(primlet_type type) { return core::data_type{type}.name(); }

primlet_status primlet_view_init(primlet_view* view, const void* data, const primlet_tensor_desc* desc) {
    return api::guarded("view", [&] {
        primlet_view& result = api::required("view", view);
        const core::tensor_desc checked = core::checked_static_desc({}, api::required("desc", desc));
        result = {const_cast<void*>(data), *desc, {}};
        std::ranges::copy(core::dense_strides(checked.shape), result.strides);
    });
}
