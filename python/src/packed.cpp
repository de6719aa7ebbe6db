#include "packed.hpp"

#include "arrays.hpp"

#include <primlet/matmul.hpp>
#include <primlet/memory.hpp>
#include <primlet/names.hpp>

namespace primlet::python {

nb::bytes to_bytes(const packed_weights& packed) {
    stream on{packed.where};
    memory plain{packed.where, packed.desc()};
    const auto size = static_cast<Py_ssize_t>(plain.size_bytes());
    const nb::object bytes = checked(PyBytes_FromStringAndSize(nullptr, size));
    if (bits_of(packed.desc().type()) == 4 && size > 0) // Half of the last byte may stay unwritten.
        static_cast<char*>(plain.data())[size - 1] = 0;
    packed.unpack(on, plain.view());
    plain.read(on, PyBytes_AsString(bytes.ptr()), size);
    return nb::borrow<nb::bytes>(bytes);
}

packed_weights pack_bytes(const engine& where, nb::handle description, const nb::bytes& plain) {
    const tensor_desc weights = describe(description, "weights");
    stream on{where};
    memory copy{where, weights};
    copy.write(on, plain.data(), plain.size());
    // The layout follows from the weights alone, so any src that this engine multiplies by them will do.
    const data_type src = where.name() == "cpu" ? f32 : bits_of(weights.type()) == 8 ? f8_e4m3 : weights.type();
    const matmul product{where, {.src = {src, {dynamic, dynamic}}, .weights = weights}};
    return {product.pack_weights(on, copy.view()), where, PRIMLET_OP_MATMUL, {}};
}

nb::tuple layer_of(const packed_weights& packed) {
    const auto values_of = [&](primlet_option_key key) {
        nb::list values;
        for (const primlet_option& option : packed.options)
            if (option.key == key)
                values.append(option.value.integer);
        return nb::tuple{values};
    };
    nb::dict options;
    const nb::tuple groups = values_of(PRIMLET_OPTION_CHANNEL_GROUPS);
    options["groups"] = groups.empty() ? nb::cast(1) : nb::borrow(groups[0]);
    if (packed.op == PRIMLET_OP_TRANSPOSED_CONVOLUTION) {
        options["stride"] = values_of(PRIMLET_OPTION_STRIDE);
        options["dilation"] = values_of(PRIMLET_OPTION_DILATION);
    }
    return nb::make_tuple(std::string{names::find(names::operations, packed.op)->name}.c_str(), options);
}

} // namespace primlet::python
